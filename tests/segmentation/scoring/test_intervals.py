import numpy as np
import pytest

from recaffe.segmentation.scoring.intervals import Overlaps, difference_interval, mean_iu_interval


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


@pytest.mark.parametrize(("groups", "kind"), [(5, (2, 1, 1)), (20, (5, 0.5, 1)), (12, (11, 0.2, 5))])
def test_the_interval_covers_the_truth_90_to_98_times_in_100(groups, kind):
    rng = np.random.default_rng(0)
    everything = drawn(rng, 50_000, *kind)[0]
    truth = np.mean(everything.shared.sum(0) / everything.either.sum(0))
    samples = (drawn(rng, groups, *kind) for _ in range(300))
    intervals = [mean_iu_interval(overlaps, members) for overlaps, _, members in samples]
    assert 0.9 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.98


def test_equal_models_seldom_differ_and_a_small_steady_lead_shows():
    rng = np.random.default_rng(0)
    intervals = [difference_interval(*drawn(rng, 20, 5, 0.5, 2)) for _ in range(1000)]
    assert np.mean([low > 0 or high < 0 for low, high in intervals]) <= 0.07
    first, _, members = drawn(rng, 20, 5, 0.5, 2)
    low, high = mean_iu_interval(first, members)
    assert high - low > 0.05
    assert difference_interval(Overlaps(0.99 * first.shared, first.either), first, members)[0] > 0


def test_copies_of_an_image_narrow_nothing_and_one_group_gives_no_interval():
    overlaps, _, members = drawn(np.random.default_rng(0), 8, 3, 1, 1)
    copies = Overlaps(overlaps.shared.repeat(10, 0), overlaps.either.repeat(10, 0))
    assert mean_iu_interval(copies, members.repeat(10)) == pytest.approx(mean_iu_interval(overlaps, members))
    assert mean_iu_interval(overlaps, [3] * 8) is None
