import pytest

from recaffe.workflow.sweeps.outcomes import Outcome
from recaffe.workflow.sweeps.ranking import rankings
from recaffe.workflow.titles import short_title


def outcomes_of(over="seed", **scores):
    """None stands for a failure."""
    runs = [(name, index, score) for name, own in scores.items() for index, score in enumerate(own)]
    return [
        Outcome(job, [name], name, score=score, failure=None if score else "No.", images="val", **{over: index})
        for job, (name, index, score) in enumerate(runs)
    ]


def ranking_of(**scores):
    (ranking,) = rankings(outcomes_of(**scores))
    return ranking


def test_a_setting_does_not_win_by_the_jobs_that_it_has_left():
    ranking = ranking_of(fragile=[0.9, None, 0.9], steady=[0.5, 0.6, 0.7])
    assert ranking.winner.title == "steady"
    assert ranking.table() == [
        "jobs      val mean IU  settings",
        " 3-5  0.6000 ± 0.1000  steady",
        " 0-2           failed  fragile (0.9000 in 2 of 3 runs)",
    ]


def test_nothing_wins_if_each_setting_has_lost_a_job():
    ranking = ranking_of(a=[0.9, None], b=[None, 0.5])
    assert ranking.winner is None and "none is recommended" in ranking.verdict()[0]


def test_a_lead_is_beyond_the_noise_only_if_it_is_so_over_every_rival():
    scores = {"best": [0.5, 0.7, 0.9], "second": [0.49, 0.689, 0.891]}
    assert (
        "over second is 0.0100 (95% interval: 0.0075 to 0.0125). That is beyond" in ranking_of(**scores).verdict()[-1]
    )
    verdict = ranking_of(**scores, erratic=[0.9, 0.2, 0.7]).verdict()[-1]
    assert "over erratic" in verdict and "within the noise" in verdict


def test_a_job_that_repeats_another_is_no_evidence():
    (ranking,) = rankings(outcomes_of(a=[0.9], b=[0.5]) * 2)
    assert "the noise is unknown" in ranking.verdict()[-1]


def test_folds_are_averaged_and_get_the_wider_interval():
    outcomes = outcomes_of("fold", a=[0.6, 0.8, 0.7], b=[0.52, 0.7, 0.58])
    for outcome in outcomes:
        outcome.folds = 3
    over_folds = rankings(outcomes)[0].verdict()
    assert "over 3 folds" in over_folds[0] and "0.0214 to 0.1786" in over_folds[1]
    assert "0.0503 to 0.1497" in ranking_of(a=[0.6, 0.8, 0.7], b=[0.52, 0.7, 0.58]).verdict()[1]


def test_a_job_that_failed_before_it_had_images_makes_no_set_of_its_own():
    outcomes = outcomes_of(a=[None], b=[0.5])
    outcomes[0].images = None
    (ranking,) = rankings(outcomes)
    assert len(ranking.table()) == 3


@pytest.mark.parametrize(
    ("overrides", "title"),
    [
        (["solver.base_lr=0.00031415926535", "+seed=123456789"], "base_lr=0.0003142 seed=123456789"),
        (["augment.flip=true", "prediction.flip=true", "loss.dice=0"], "augment.flip=true prediction.flip=true dice=0"),
    ],
)
def test_titles_are_short_and_still_clear(overrides, title):
    assert short_title(overrides) == title
