import numpy as np
import pytest

from recaffe.segmentation.scoring.intervals import Overlaps, difference_interval, mean_iu_interval
from tests.benchmarks.coverage import coverage, drawn


@pytest.mark.parametrize(("groups", "kind"), [(5, (2, 1, 1)), (20, (5, 0.5, 1)), (12, (11, 0.2, 5))])
def test_the_interval_covers_the_truth_90_to_98_times_in_100(groups, kind):
    assert 0.9 <= coverage(groups, kind) <= 0.98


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
