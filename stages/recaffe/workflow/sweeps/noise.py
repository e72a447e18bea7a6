"""Whether one setting's lead over another is more than the luck of seeds and folds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, variance

CONFIDENCE = 0.95

Repeat = tuple[int, int]
"""A seed and a fold."""


@dataclass(frozen=True)
class Lead:
    size: float
    margin: float | None
    """Half the width of its confidence interval. None with one run each."""

    @property
    def is_clear(self) -> bool:
        return self.margin is not None and self.size > self.margin


def lead(first: Mapping[Repeat, float], second: Mapping[Repeat, float], folds: int = 0) -> Lead:
    """A paired t-test on the scores of two settings, which have had the same seeds and the same of `folds` folds.

    The seeds of one fold share its images, so with several folds each counts once, by its mean. Folds share most of
    their training images, which Nadeau and Bengio's correction allows for.
    """
    by_fold: dict[int, list[float]] = {}
    for (seed, fold), score in first.items():
        by_fold.setdefault(fold, []).append(score - second[seed, fold])
    if len(by_fold) > 1:
        differences, overlap = [fmean(each) for each in by_fold.values()], 1 / (folds - 1)
    else:
        (differences,), overlap = by_fold.values(), 0
    count = len(differences)
    if count == 1:
        return Lead(differences[0], None)

    from scipy.special import stdtrit

    # Two-sided, since the leader was picked after the scores were seen.
    quantile = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2))
    return Lead(fmean(differences), quantile * math.sqrt(variance(differences) * (1 / count + overlap)))
