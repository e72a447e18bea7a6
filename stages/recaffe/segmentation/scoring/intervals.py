"""How far mean IU would move on other images of the same kind: a bootstrap that resamples whole groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from recaffe.segmentation.scoring.confusion import mean_iu

CONFIDENCE = 0.95
ROUNDS = 2000
_MOST_PARTS_LEFT_OUT = 200
_HELD_WEIGHTS = 2**22

Interval = tuple[float, float]


@dataclass(frozen=True)
class Overlaps:
    """For each image and class, the pixels that truth and prediction share, and those that either has."""

    shared: np.ndarray
    either: np.ndarray

    def of_groups(self, groups: Sequence[int | str]) -> "Overlaps":
        """Without the groups that have no labelled pixel."""
        numbers = np.unique(groups, return_inverse=True)[1]
        shared, either = np.zeros((2, numbers.max() + 1, self.shared.shape[1]))
        np.add.at(shared, numbers, self.shared)
        np.add.at(either, numbers, self.either)
        return Overlaps(shared[either.any(1)], either[either.any(1)])

    def mean_iu(self, weights: np.ndarray) -> np.ndarray:
        """For each row of weights on the images."""
        return mean_iu(weights @ self.shared, weights @ self.either)


def mean_iu_interval(overlaps: Overlaps, groups: Sequence[int | str]) -> Interval | None:
    """None for a single group, which says nothing about others."""
    pooled = overlaps.of_groups(groups)
    interval = _interval(pooled.mean_iu, len(pooled.shared))
    return interval and (max(interval[0], 0), min(interval[1], 1))


def difference_interval(first: Overlaps, second: Overlaps, groups: Sequence[int | str]) -> Interval | None:
    """Of the second's mean IU less the first's, on the same images. Both see each resample, so hard images cancel."""
    first, second = first.of_groups(groups), second.of_groups(groups)
    return _interval(lambda weights: second.mean_iu(weights) - first.mean_iu(weights), len(first.shared))


def _interval(score: Callable[[np.ndarray], np.ndarray], groups: int) -> Interval | None:
    """The resamples' own percentiles are too narrow for a `val` of usual size, above all with rare classes. So they
    give a standard error, or the jackknife does if its is larger, and Student's t allows for how few the groups are.
    """
    from scipy.special import stdtrit

    if groups < 2:
        return None
    rng, odds, at_once = np.random.default_rng(0), np.full(groups, 1 / groups), max(_HELD_WEIGHTS // groups, 1)
    rounds = (min(at_once, ROUNDS - done) for done in range(0, ROUNDS, at_once))
    scores = np.concatenate([score(rng.multinomial(groups, odds, count)) for count in rounds])
    parts = min(groups, _MOST_PARTS_LEFT_OUT)
    without_each = score(np.arange(groups) % parts != np.arange(parts)[:, None])
    error = max(scores.std() * np.sqrt(groups / (groups - 1)), without_each.std() * np.sqrt(parts - 1))
    reach = stdtrit(groups - 1, (1 + CONFIDENCE) / 2) * error
    found = score(np.ones(groups))
    unbiased = 2 * found - scores.mean()  # A few images tend to lack the large areas that decide a rare class's IU.
    return float(min(found, unbiased) - reach), float(max(found, unbiased) + reach)
