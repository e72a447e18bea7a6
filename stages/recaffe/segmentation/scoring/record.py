"""What the score stage leaves with the tracker."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.segmentation.tracker import Tracker


def record_scores(
    tracker: Tracker, model: Path, split: str, metrics: Mapping[str, Any], pictures: Mapping[str, np.ndarray]
) -> None:
    """`metrics` is the split's part of metrics.json."""
    step = _last_iteration(model)
    figures = {key: value for key, value in metrics.items() if isinstance(value, float)}
    # `val/…` are training's curves, whose last point need not be the best model's.
    prefixes = [f"final/{split}"] if split == "val" else [f"final/{split}", split]
    tracker.log_metrics({f"{prefix}/{key}": value for prefix in prefixes for key, value in figures.items()}, step)
    tracker.log_metrics(_class_metrics(split, metrics["per_class"]), step)
    for key, picture in pictures.items():
        tracker.log_image(f"final/{split}/{key}", picture, step)


def _last_iteration(model: Path) -> int:
    path = model / "val.json"
    return json.loads(path.read_bytes())[-1]["iteration"] if path.exists() else 0


def _class_metrics(split: str, by_class: dict[str, dict[str, float | None]]) -> dict[str, float]:
    """The index keeps apart names that a tracker's own rules would make alike."""
    return {
        f"{split}_{kind}/{index} {name.replace('/', ' ')}": value
        for index, (name, scores) in enumerate(by_class.items())
        for kind in ("iu", "dice")
        if (value := scores[kind]) is not None
    }
