"""`recaffe score`: one model, or two side by side, on any labelled files."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from recaffe.errors import DataError, OutputError, listed
from recaffe.formats.files import output_folder, write_text
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.evaluation import Evaluation
from recaffe.segmentation.scoring.intervals import CONFIDENCE, difference_interval
from recaffe.segmentation.scoring.labelled import ALL, LabelledFiles, Request, read_labelled
from recaffe.segmentation.scoring.report import score_splits

COMPARISON = "comparison.json"
_OUR_FILE = re.compile(
    rf"comparison\.json|([12]/)?(metrics\.json|{ALL}_images\.csv|pictures/{ALL}_(sheet|worst|confusion)\.png"
    r"|plots/(per_class|confusion)\.json)"
)


def score_files(models: Sequence[Path], request: Request, out: Path, load: Callable[[Path], Segmenter]) -> None:
    """Two models get the folders 1 and 2 in `out`, which appears whole or not at all."""
    out = out.resolve()
    _check_replaceable(out)
    cards = list(map(ModelCard.read, models))
    if differing := set(cards[0].classes) ^ set(cards[-1].classes):
        raise DataError(
            f"Only one of the two models has {listed(sorted(differing))}, so their mean IUs measure different things. "
            "Score each on its own, and compare the classes' IUs."
        )
    segmenters = list(map(load, models))
    data = [read_labelled(request, segmenter) for segmenter in segmenters]
    print(*dict.fromkeys(note for each in data for note in each.notes), sep="\n")
    with output_folder(out) as folder:
        results = []
        for number, (model, segmenter, labelled) in enumerate(zip(models, segmenters, data, strict=True), 1):
            print(f"\n{number}: {model}" if models[1:] else "")
            results += score_splits(segmenter, [labelled], folder / str(number) if models[1:] else folder)
        if models[1:]:
            comparison = _comparison(models, results[0].evaluation, results[1].evaluation, data[0])
            write_text(folder / COMPARISON, json.dumps(comparison, indent=2, ensure_ascii=False) + "\n")
            print(f"\n{_verdict(comparison)}")
        _check_replaceable(out)


def _check_replaceable(out: Path) -> None:
    if out == Path.cwd() or out.is_file():
        raise OutputError(f"Cannot write to {out}. Give --out a new folder.")
    files = (path.relative_to(out).as_posix() for path in out.rglob("*") if not path.is_dir())
    if other := next((name for name in files if not _OUR_FILE.fullmatch(name)), None):
        raise OutputError(f"{out} holds {other}, which `recaffe score` did not write. Give --out a new folder.")


def _comparison(models: Sequence[Path], first: Evaluation, second: Evaluation, data: LabelledFiles) -> dict[str, Any]:
    interval = difference_interval(first.overlaps, second.overlaps, data.groups)
    return {
        "models": list(map(str, models)),
        "mean_iu": [first.scores.mean_iu, second.scores.mean_iu],
        "difference": second.scores.mean_iu - first.scores.mean_iu,
        "difference_interval": interval,
        "beyond_noise": bool(interval and (interval[0] > 0 or interval[1] < 0)),
    }


def _verdict(comparison: dict[str, Any]) -> str:
    difference, interval = comparison["difference"], comparison["difference_interval"]
    found = f"Mean IU of 2 less that of 1: {difference:+.4f}"
    if not interval:
        return f"{found}. One group of images cannot tell that from noise."
    found += f" ({CONFIDENCE:.0%} interval {interval[0]:+.4f} to {interval[1]:+.4f})."
    if not comparison["beyond_noise"]:
        return f"{found} That is within the noise of these images."
    return f"{found} {comparison['models'][difference > 0]} is better, beyond the noise of these images."
