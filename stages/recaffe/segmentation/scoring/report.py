"""The score stage: figures, plots and pictures for each split that the model did not train on."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recaffe.data.dataset import Dataset, Labelled
from recaffe.data.folds import with_fold
from recaffe.data.overlays import write_picture
from recaffe.errors import DataError
from recaffe.formats.files import write_text
from recaffe.formats.tables import write_table
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring import pictures
from recaffe.segmentation.scoring.confusion import Scores
from recaffe.segmentation.scoring.evaluation import Evaluation, evaluate
from recaffe.segmentation.scoring.intervals import CONFIDENCE, mean_iu_interval
from recaffe.segmentation.scoring.record import record_scores
from recaffe.segmentation.tracker import Tracker

SHEET_ROWS = 6


class Result(NamedTuple):
    evaluation: Evaluation
    metrics: dict[str, Any]
    pictures: dict[str, np.ndarray]


def score_model(
    model: Path,
    dataset: Path,
    out: Path,
    prediction: PredictionConfig,
    device: str,
    tracker: Tracker,
    folds: int = 0,
    fold: int = 0,
) -> dict[str, dict[str, Any]]:
    """Fills `out`, and returns what metrics.json holds."""
    segmenter, data = Segmenter.load(model, prediction, device), with_fold(Dataset(dataset), folds, fold)
    if segmenter.classes != data.classes:
        raise DataError(f"{model} was trained for other classes than those of {dataset}. Train it again.")
    if segmenter.card.bands != data.bands:
        raise DataError(f"{model} was trained on other bands or ranges than those of {dataset}. Train it again.")
    splits = {name: split for name, split in data.splits.items() if name != "train"}
    results = dict(zip(splits, score_splits(segmenter, list(splits.values()), out), strict=True))
    for name, result in results.items():
        record_scores(tracker, model, name, result.metrics, result.pictures)
    return {name: result.metrics for name, result in results.items()}


def score_splits(model: Segmenter, splits: Sequence[Labelled], out: Path) -> list[Result]:
    results, per_class, confusions = {}, [], []
    for split in splits:
        name, found = split.name, evaluate(model, split, keep=pictures.spread(range(len(split)), SHEET_ROWS))
        result = results[name] = Result(found, metrics_of(found, split, model.classes), _pictures(model, split, found))
        print(f"{name}: {_summary(result)}")
        by_class = result.metrics["per_class"].items()
        per_class += [{"split": name, "class": key, **scores} for key, scores in by_class if scores["iu"] is not None]
        confusions += [{"split": name, **cell} for cell in _cells(found.scores, model.classes)]
        write_table(out / f"{name}_images.csv", _image_rows(found, split, model.classes))
        for key, picture in result.pictures.items():
            write_picture(out / "pictures" / f"{name}_{key}.png", picture)

    metrics = {name: result.metrics for name, result in results.items()}
    write_text(out / "metrics.json", json.dumps(metrics, indent=2, ensure_ascii=False) + "\n")
    for name, rows in ("per_class", per_class), ("confusion", confusions):
        # DVC pastes these rows into a page's script. An invisible space keeps a name such as "</script>" text.
        write_text(out / "plots" / f"{name}.json", json.dumps(rows, indent=1).replace("<", "<\\u200b") + "\n")
    return list(results.values())


def metrics_of(found: Evaluation, split: Labelled, classes: Sequence[str]) -> dict[str, Any]:
    """A split's part of metrics.json."""
    interval = mean_iu_interval(found.overlaps, split.groups)
    figures = {key: _defined(value) for key, value in found.summary().items()}
    return {**figures, "mean_iu_interval": interval and list(interval), "per_class": _by_class(found.scores, classes)}


def _summary(result: Result) -> str:
    mean_iu, *others = (f"{key} {value:.4f}" for key, value in result.evaluation.summary().items())
    if interval := result.metrics["mean_iu_interval"]:
        return ", ".join([f"{mean_iu} ({CONFIDENCE:.0%} interval {interval[0]:.4f} to {interval[1]:.4f})", *others])
    return ", ".join([f"{mean_iu} (no interval, as the images are all one group)", *others])


def _image_rows(found: Evaluation, split: Labelled, classes: Sequence[str]) -> list[dict[str, object]]:
    """The worst first."""
    image_ius, (shared, either) = found.image_ius, (found.overlaps.shared, found.overlaps.either)
    groups = np.unique(split.groups, return_inverse=True)[1]
    rows: list[dict[str, object]] = []
    for index in np.argsort(image_ius, kind="stable"):
        pixels = int(found.labelled_pixels[index])
        row = {"image": split.names[index], "group": int(groups[index]), "mean_iu": image_ius[index]}
        row |= {"pixel_accuracy": shared[index].sum() / pixels if pixels else None, "labelled_pixels": pixels}
        # The first row has every class, which puts the columns in order.
        listed = np.flatnonzero(either[index]).tolist() if rows else range(len(classes))
        with np.errstate(invalid="ignore"):
            rows.append(row | {f"iu {classes[each]}": shared[index, each] / either[index, each] for each in listed})
    return rows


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


def _pictures(model: Segmenter, split: Labelled, result: Evaluation) -> dict[str, np.ndarray]:
    worst = {int(index): model.labels(split[int(index)][0]) for index in np.argsort(result.image_ius)[:SHEET_ROWS]}
    title = f"{split.name}: mean IU {result.scores.mean_iu:.3f}"
    return {
        "sheet": pictures.prediction_sheet(split, result.predictions, result.image_ius, model.card),
        "worst": pictures.prediction_sheet(split, worst, result.image_ius, model.card, overlays=True),
        "confusion": pictures.class_chart(result.scores, model.classes, title),
    }
