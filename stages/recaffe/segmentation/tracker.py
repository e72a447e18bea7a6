"""All that training and scoring ask of an experiment tracker."""

from collections.abc import Mapping, Sequence

import numpy as np

FINAL = "final/"
"""Begins the names of the kept model's scores. `val/…` are training's curves, whose last point may be another's."""

MAIN_CURVES = {
    "train/smoothed_loss": "curves/train_loss",
    "val/loss": "curves/val_loss",
    "val/mean_iu": "curves/val_mean_iu",
}


class Tracker:
    """This one keeps nothing. `workflow` has one for MLflow."""

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        """Records values such as `train/loss` at an iteration."""

    def log_image(self, key: str, rgb: np.ndarray, step: int) -> None:
        """Records an H×W×3 picture of bytes at an iteration."""

    def log_table(self, key: str, rows: Sequence[Mapping[str, object]]) -> None:
        """Records rows that have a value for each column's name."""


class WithMainCurves(Tracker):
    """Logs the main curves under a second name too. MLflow orders its charts by name, and these then come first."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        main = {name: metrics[key] for key, name in MAIN_CURVES.items() if key in metrics}
        self._tracker.log_metrics({**metrics, **main}, step)

    def log_image(self, key: str, rgb: np.ndarray, step: int) -> None:
        self._tracker.log_image(key, rgb, step)

    def log_table(self, key: str, rows: Sequence[Mapping[str, object]]) -> None:
        self._tracker.log_table(key, rows)
