"""The schedule that `recaffe init` chooses: as many iterations as fit into the time, on this machine."""

import math
from dataclasses import dataclass

MINUTES = 10
MOST_ITERATIONS = 20_000
"""Unless the user names the minutes. A GPU would otherwise go on long after there is nothing left to learn."""
START_SECONDS = 10
"""For imports, loading the weights, and writing the model."""
MOST_SCORINGS, SCORING_SHARE = 8, 0.1
SNAPSHOT_SECONDS = 90
MOST_SCORES = 2**28
"""In one batch, over all classes and pixels. The loss keeps a few copies of them."""


@dataclass(frozen=True)
class Batches:
    hardware: str
    batch_size: int
    largest_crop: int

    def crop_size(self, size: tuple[int, int], classes: int) -> int:
        """For a net that takes any. `size` is a typical image's, as the net sees it."""
        affordable = math.isqrt(MOST_SCORES // (classes * self.batch_size))
        return max(min(*size, affordable, self.largest_crop) // 32 * 32, 64)


CPU, GPU = Batches("CPU", batch_size=4, largest_crop=256), Batches("GPU", batch_size=8, largest_crop=384)


@dataclass(frozen=True)
class Schedule:
    max_iter: int
    test_interval: int
    snapshot: int
    minutes: float
    """That it will take. They are more than were asked for if scoring `val` once leaves too few."""


def fit_schedule(minutes: float | None, step_seconds: float, val_seconds: float) -> Schedule:
    seconds = 60 * (minutes or MINUTES)
    scorings = min(max(int(SCORING_SHARE * seconds / val_seconds), 1), MOST_SCORINGS)
    learning = max(seconds - START_SECONDS - scorings * val_seconds, seconds / 2)
    steps = min(learning / step_seconds, 2**30 if minutes else MOST_ITERATIONS)
    interval = _rounded_down(steps / scorings)
    max_iter = interval * scorings
    snapshot = min(_rounded_down(SNAPSHOT_SECONDS / step_seconds), max_iter)
    return Schedule(
        max_iter, interval, snapshot, (START_SECONDS + max_iter * step_seconds + scorings * val_seconds) / 60
    )


def _rounded_down(count: float) -> int:
    """To two digits, and at least 1."""
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return max(int(count) // unit * unit, 1)
