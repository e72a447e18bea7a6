import numpy as np
import pytest
from scipy import stats

from recaffe.workflow.sweeps.noise import lead

DRAWS = 2000


def by_repeat(scores):
    """From an array of seeds by folds."""
    return {repeat: float(score) for repeat, score in np.ndenumerate(scores)}


def share_of_clear_winners(sweeps, folds=0):
    """`sweeps` is draws by settings by seeds by folds."""
    clear = 0
    for sweep in sweeps:
        best, *others = (by_repeat(scores) for scores in sorted(sweep, key=lambda scores: -scores.mean()))
        clear += all(lead(best, other, folds).is_clear for other in others)
    return clear / len(sweeps)


def seeded_sweeps(settings, seeds):
    """Equal settings. A seed's luck, which they share, is five times what is their own."""
    random = np.random.default_rng(0)
    return random.normal(0, 5, (DRAWS, 1, seeds, 1)) + random.normal(0, 1, (DRAWS, settings, seeds, 1))


def cross_validations(seeds, folds=5, images=100):
    """Two learners that are equally good: each puts a threshold between the classes' means, on a feature of its own."""
    random = np.random.default_rng(0)
    labels, fold_of = np.arange(images) % 2, np.arange(images) * folds // images
    features = labels + random.normal(0, 1, (DRAWS, 2, 1, images))
    scores = []
    for fold in range(folds):
        held_out = fold_of == fold
        threshold = features[..., ~held_out].mean(-1, keepdims=True) + random.normal(0, 0.1, (DRAWS, 2, seeds, 1))
        scores.append(((features[..., held_out] > threshold) == labels[held_out]).mean(-1))
    return np.stack(scores, -1)


def test_over_seeds_the_interval_is_that_of_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 4, 1))
    found, expected = lead(by_repeat(first), by_repeat(second)), stats.ttest_rel(first[:, 0], second[:, 0])
    assert (found.size - found.margin, found.size + found.margin) == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_of_two_equal_settings_one_seems_better_once_in_twenty(seeds):
    assert 0.035 < share_of_clear_winners(seeded_sweeps(2, seeds)) < 0.065


def test_the_best_of_many_equal_settings_seems_better_no_more_often():
    assert share_of_clear_winners(seeded_sweeps(8, 3)) < 0.05


@pytest.mark.parametrize("seeds", [1, 3])
def test_neither_shared_training_images_nor_more_seeds_make_equal_learners_differ_across_folds(seeds):
    assert share_of_clear_winners(cross_validations(seeds), folds=5) < 0.05


def test_a_true_lead_is_found_although_the_seeds_differ_by_more():
    sweeps = seeded_sweeps(2, 5)
    sweeps[:, 0] += 3
    assert share_of_clear_winners(sweeps) > 0.9


def test_one_run_each_and_equal_scores_show_no_clear_lead():
    assert lead({(1, 0): 0.9}, {(1, 0): 0.1}).margin is None
    scores = {(1, 0): 0.5, (2, 0): 0.6}
    assert not lead(scores, scores).is_clear
