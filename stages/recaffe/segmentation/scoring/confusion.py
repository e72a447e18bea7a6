"""The FCN paper's scores, all from one confusion matrix."""

from dataclasses import dataclass

import numpy as np


def confusion(truth: np.ndarray, prediction: np.ndarray, classes: int) -> np.ndarray:
    """Pixel counts by [true class, predicted class], over the pixels whose truth is a class."""
    counted = (truth >= 0) & (truth < classes)
    cells = classes * truth[counted].astype(np.intp) + prediction[counted].astype(np.intp)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class Scores:
    """A class's score is NaN where it is undefined, and the means leave it out."""

    counts: np.ndarray

    @property
    def accuracy(self) -> np.ndarray:
        return _ratio(self.counts.diagonal(), self.counts.sum(1))

    @property
    def iu(self) -> np.ndarray:
        """A class that is predicted but absent has 0."""
        return _ratio(self.counts.diagonal(), self.unions)

    @property
    def unions(self) -> np.ndarray:
        return self.counts.sum(1) + self.counts.sum(0) - self.counts.diagonal()

    @property
    def dice(self) -> np.ndarray:
        return 2 * self.iu / (1 + self.iu)

    @property
    def pixel_accuracy(self) -> float:
        return float(_ratio(self.counts.trace(), self.counts.sum()))

    @property
    def mean_accuracy(self) -> float:
        return float(_mean_of_defined(self.accuracy))

    @property
    def mean_iu(self) -> float:
        return float(_mean_of_defined(self.iu))

    @property
    def fw_iu(self) -> float:
        return float(_ratio(np.nansum(self.counts.sum(1) * self.iu), self.counts.sum()))

    def summary(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("mean_iu", "pixel_accuracy", "mean_accuracy", "fw_iu")}


def mean_iu(intersections: np.ndarray, unions: np.ndarray) -> np.ndarray:
    """Over the last axis, which has the classes."""
    return _mean_of_defined(_ratio(intersections, unions))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.true_divide(part, whole)


def _mean_of_defined(scores: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum(scores, axis=-1), np.isfinite(scores).sum(axis=-1))
