"""`python -m tests.benchmarks.coverage`: how often the interval of mean IU holds the truth, in simulation."""

import numpy as np

from recaffe.segmentation.scoring.intervals import Overlaps, mean_iu_interval

KINDS = [(2, 1, 1), (5, 0.5, 1), (11, 0.2, 5), (11, 0.05, 1)]
"""The classes, the share of groups that hold the rarest, and the mean size of a group."""


def drawn(rng, groups, classes, rarest, group_size):
    """Two equally good models' overlaps. A group's images share their classes, areas and difficulty."""
    members = np.repeat(np.arange(groups), rng.integers(1, 2 * group_size, groups))
    areas = (rng.random((groups, classes)) < np.linspace(1, rarest, classes)) * rng.lognormal(8, 1, (groups, classes))
    areas = areas[members] * rng.lognormal(0, 0.3, (len(members), classes))
    ease = np.linspace(2.5, 0, classes) + rng.normal(0, 0.7, (groups, 1))

    def model():
        odds = np.exp(ease + rng.normal(0, 0.7, ease.shape))[members]
        return Overlaps(areas * odds / (1 + odds), areas + rng.exponential(100, areas.shape))

    return model(), model(), members


def coverage(groups, kind, splits=300):
    rng = np.random.default_rng(0)
    everything = drawn(rng, 50_000, *kind)[0]
    truth = np.mean(everything.shared.sum(0) / everything.either.sum(0))
    samples = (drawn(rng, groups, *kind) for _ in range(splits))
    intervals = [mean_iu_interval(overlaps, members) for overlaps, _, members in samples]
    return np.mean([low <= truth <= high for low, high in intervals])


if __name__ == "__main__":
    for kind in KINDS:
        cells = " | ".join(f"{coverage(groups, kind):.0%}" for groups in (3, 5, 10, 30, 100))
        print(f"| {kind[0]} | {kind[1]:.0%} of the groups | {cells} |")
