"""The score stage: figures, plots and pictures for each split that the model did not train on."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.dataset import Dataset, Split
from recaffe.data.overlays import write_picture
from recaffe.errors import DataError
from recaffe.formats.files import write_text
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring import pictures
from recaffe.segmentation.scoring.confusion import Scores
from recaffe.segmentation.scoring.evaluation import Evaluation, evaluate
from recaffe.segmentation.scoring.record import record_scores
from recaffe.segmentation.tracker import Tracker

SHEET_ROWS = 6


def score_model(
    model: Path, dataset: Path, out: Path, prediction: PredictionConfig, device: str, tracker: Tracker
) -> dict[str, dict[str, Any]]:
    """Fills `out`, and returns what metrics.json holds."""
    segmenter, data = Segmenter.load(model, prediction, device), Dataset(dataset)
    if segmenter.classes != data.classes:
        raise DataError(f"{model} was trained for other classes than those of {dataset}. Train it again.")
    if segmenter.card.bands != data.bands:
        raise DataError(f"{model} was trained on other bands or ranges than those of {dataset}. Train it again.")
    metrics, per_class, confusions = {}, [], []
    for name, split in data.splits.items():
        if name == "train":
            continue
        result = evaluate(segmenter, split, keep=pictures.spread(range(len(split)), SHEET_ROWS))
        by_class = _by_class(result.scores, data.classes)
        metrics[name] = {**{key: _defined(value) for key, value in result.summary().items()}, "per_class": by_class}
        per_class += [
            {"split": name, "class": key, **scores} for key, scores in by_class.items() if scores["iu"] is not None
        ]
        confusions += [{"split": name, **cell} for cell in _cells(result.scores, data.classes)]

        print(f"{name}: " + ", ".join(f"{key} {value:.4f}" for key, value in result.summary().items()))
        drawn = _pictures(segmenter, split, result)
        for key, picture in drawn.items():
            write_picture(out / "pictures" / f"{name}_{key}.png", picture)
        record_scores(tracker, model, name, metrics[name], drawn)

    write_text(out / "metrics.json", json.dumps(metrics, indent=2, ensure_ascii=False) + "\n")
    for name, rows in ("per_class", per_class), ("confusion", confusions):
        # DVC pastes these rows into a page's script. An invisible space keeps a name such as "</script>" text.
        write_text(out / "plots" / f"{name}.json", json.dumps(rows, indent=1).replace("<", "<\\u200b") + "\n")
    return metrics


def _defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _by_class(scores: Scores, classes: Sequence[str]) -> dict[str, dict[str, float | None]]:
    return {
        name: {"iu": _defined(iu), "dice": _defined(dice), "accuracy": _defined(accuracy)}
        for name, iu, dice, accuracy in zip(classes, scores.iu, scores.dice, scores.accuracy, strict=True)
    }


def _cells(scores: Scores, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    shares, drawn = pictures.row_shares(scores), pictures.commonest(scores)
    for row, column in product(drawn, drawn):
        yield {"truth": classes[row], "prediction": classes[column], "fraction": round(float(shares[row, column]), 4)}


def _pictures(model: Segmenter, split: Split, result: Evaluation) -> dict[str, np.ndarray]:
    worst = {int(index): model.labels(split[int(index)][0]) for index in np.argsort(result.image_ius)[:SHEET_ROWS]}
    title = f"{split.folder.name}: mean IU {result.scores.mean_iu:.3f}"
    return {
        "sheet": pictures.prediction_sheet(split, result.predictions, result.image_ius, model.card),
        "worst": pictures.prediction_sheet(split, worst, result.image_ius, model.card, overlays=True),
        "confusion": pictures.class_chart(result.scores, model.classes, title),
    }
