"""All that training and scoring ask of an experiment tracker."""

from collections.abc import Mapping

import numpy as np


class Tracker:
    """This one keeps nothing. `workflow` has one for MLflow."""

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        """Records values such as `train/loss` at an iteration."""

    def log_image(self, key: str, rgb: np.ndarray, step: int) -> None:
        """Records an H×W×3 picture of bytes at an iteration."""
