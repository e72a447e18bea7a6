"""What the score stage leaves with the tracker."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.overlays import write_picture
from recaffe.segmentation.history import History
from recaffe.segmentation.scoring.curves import curves_picture
from recaffe.segmentation.tracker import FINAL, Tracker

AS_BAR = 0
"""The step at which MLflow draws a value as a labelled bar. At any other, it is a curve of one dot."""


def record_scores(
    tracker: Tracker, model: Path, split: str, metrics: Mapping[str, Any], pictures: Mapping[str, np.ndarray]
) -> None:
    """`metrics` is the split's part of metrics.json."""
    figures = {key: value for key, value in metrics.items() if isinstance(value, float)}
    ends = zip(("mean_iu_low", "mean_iu_high"), metrics.get("mean_iu_interval") or (), strict=False)
    figures |= {key: value for key, value in ends if value is not None}
    tracker.log_metrics({f"{FINAL}{split}/{key}": value for key, value in figures.items()}, AS_BAR)
    kept = History.read(model).kept
    for key, picture in pictures.items():
        tracker.log_image(f"{FINAL}{split}/{key}", picture, kept)


def record_overview(tracker: Tracker, model: Path, metrics: Mapping[str, Any], out: Path) -> None:
    """What belongs to no one split. `metrics` is all of metrics.json, and the curves are drawn in `out` too."""
    tracker.log_table("per_class", _class_rows(metrics))
    history = History.read(model)
    if history.kept:
        tracker.log_metrics({f"{FINAL}iteration": history.kept}, AS_BAR)
    if history.curves or history.val:
        picture = curves_picture(history)
        write_picture(out / "pictures" / "curves.png", picture)
        tracker.log_image(f"{FINAL}curves", picture, history.kept)


def _class_rows(metrics: Mapping[str, Any]) -> list[dict[str, object]]:
    rows: dict[str, dict[str, object]] = {}
    for split, figures in metrics.items():
        for name, scores in figures["per_class"].items():
            row = rows.setdefault(name, {"class": name})
            row |= {f"{split} {kind}": None if value is None else round(value, 4) for kind, value in scores.items()}
    return list(rows.values())
