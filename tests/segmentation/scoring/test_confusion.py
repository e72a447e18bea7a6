import numpy as np
import pytest

from recaffe.segmentation.scoring.confusion import Scores, confusion


@pytest.mark.parametrize("seed", range(10))
def test_scores_equal_a_naive_count(seed):
    rng = np.random.default_rng(seed)
    classes = int(rng.integers(2, 40))
    truth = rng.choice([*rng.integers(0, classes, 5), 255], 300).astype(np.uint8)
    prediction = np.where(rng.random(300) < 0.5, truth % classes, rng.choice(rng.integers(0, classes, 5), 300))
    pairs = [(t, p) for t, p in zip(truth.tolist(), prediction.tolist(), strict=True) if t != 255]
    hits = {c: pairs.count((c, c)) for c in range(classes)}
    true = {c: count for c in range(classes) if (count := sum(t == c for t, _ in pairs))}
    iu = {c: hits[c] / union for c in range(classes) if (union := sum(c in pair for pair in pairs))}

    scores = Scores(confusion(truth, prediction, classes))
    assert scores.summary() == pytest.approx(
        {
            "mean_iu": np.mean(list(iu.values())),
            "pixel_accuracy": sum(hits.values()) / len(pairs),
            "mean_accuracy": np.mean([hits[c] / true[c] for c in true]),
            "fw_iu": sum(true[c] * iu[c] for c in true) / len(pairs),
        }
    )
    for c in iu:
        assert scores.dice[c] == pytest.approx(2 * hits[c] / sum(pair.count(c) for pair in pairs))


def test_a_class_that_is_predicted_but_absent_counts_as_zero_and_an_unseen_one_not_at_all():
    scores = Scores(confusion(np.array([0, 0]), np.array([0, 1]), 3))
    np.testing.assert_equal(scores.iu, [0.5, 0, np.nan])
    assert scores.mean_iu == 0.25
