"""A run keeps the scores that it has."""

import shutil

import pytest

from recaffe.workflow.tracking.rescoring import OUTCOME_TAG
from tests.workflow.workspaces import client_of, commit, edit, run_script, run_tracked, runs_of

SCORE = "final/val/mean_iu"


@pytest.fixture
def scored(project):
    """Its score stage multiplies by the number in a file that no fingerprint covers, as other hardware might."""
    edit(project / "stages/score.py", "['rate']", "['rate'] * float((PROJECT / ('fac' + 'tor')).read_text())")
    edit(project / "stages/score.py", "{'val/mean_iu': score}, 1", f"{{'{SCORE}': score}}, 0")
    (project / "factor").write_text("1")
    run_tracked(project)
    return project


def record(project):
    """Of the training's run."""
    run = runs_of(project)[0]
    history = client_of(project).get_metric_history(run.info.run_id, SCORE)
    settings = next(project.glob(f"mlruns/{run.info.run_id}/**/resolved.yaml")).read_text()
    return run.to_dictionary(), [point.value for point in history], settings


def rescore(project, factor):
    (project / "factor").write_text(factor)
    shutil.rmtree(project / "artifacts/score", ignore_errors=True)
    run_script(project, "configure")
    run_script(project, "score", "tracked=true")


def test_other_settings_get_a_run_of_their_own_and_undoing_them_adds_none(scored):
    before, params = record(scored), (scored / "params.yaml").read_text()
    commit(scored)
    edit(scored / "params.yaml", "overrides: {}", "overrides: {prediction: {flip: true}}")
    rescore(scored, "2")
    (scored / "params.yaml").write_text(params)
    rescore(scored, "1")

    assert record(scored) == before
    first, second = runs_of(scored)
    assert second.info.run_name == f"{first.info.run_name} rescored flip=true"
    assert second.data.metrics == {SCORE: 2 * first.data.metrics[SCORE]}
    assert second.data.tags["trained_in_run"] == first.info.run_id
    assert second.data.tags["mlflow.source.git.commit"] != first.data.tags["mlflow.source.git.commit"]


def test_the_same_settings_get_a_run_for_each_result(scored):
    before = record(scored)
    for factor in "23231":
        rescore(scored, factor)
    assert record(scored) == before
    first, *others = runs_of(scored)
    assert [run.data.metrics[SCORE] for run in others] == [factor * first.data.metrics[SCORE] for factor in (2, 3)]
    assert {run.data.tags["trained_in_run"] for run in others} == {first.info.run_id}


def test_a_failed_rescoring_leaves_the_run_finished(scored):
    before = record(scored)
    with pytest.raises(ValueError):
        rescore(scored, "no number")
    assert record(scored) == before and len(runs_of(scored)) == 1


def test_a_run_of_an_earlier_release_is_told_by_its_figures(scored):
    client_of(scored).delete_tag(runs_of(scored)[0].info.run_id, OUTCOME_TAG)
    before = record(scored)
    for factor, runs in ("1", 1), ("2", 2):
        rescore(scored, factor)
        assert record(scored) == before and len(runs_of(scored)) == runs


def test_a_tracked_run_names_no_folder_that_the_next_will_fill(scored):
    run_script(scored, "train", "seed=2")
    tracked, alone = runs_of(scored)
    assert "outputs" not in tracked.data.tags
    assert alone.data.tags["outputs"] == str(next(scored.glob("scratch/runs/*/train")).parent)
