import shutil
import time
from contextlib import chdir

import numpy as np
import pytest

from recaffe.workflow.tracking import tracker as tracking
from recaffe.workflow.tracking.outbox import RunName
from recaffe.workflow.tracking.tracker import mlflow_run
from tests.workflow.workspaces import client_of, run_script, run_tracked, runs_of, toy_workspace

PICTURE = np.zeros((4, 4, 3), np.uint8)


def curve(project, run_id, key="train/loss"):
    return [(point.step, point.value) for point in client_of(project).get_metric_history(run_id, key)]


def test_training_and_scoring_share_one_run_with_the_config_and_its_origin(project):
    run_tracked(project)
    (run,) = runs_of(project)
    assert run.info.status == "FINISHED" and run.info.run_name.startswith("tiny shapes ")
    assert set(run.data.metrics) == {"train/loss", "val/mean_iu"}
    assert (run.data.params["model.name"], run.data.params["seed"]) == ("tiny", "1")
    assert len(run.data.tags["mlflow.source.git.commit"]) == 40 and "digest.convert" in run.data.tags
    assert next(project.glob("mlruns/**/resolved.yaml")).read_text() == (project / "resolved.yaml").read_text()
    assert list(project.glob("scratch/outbox/*")) == []


def test_scoring_starts_a_run_when_trainings_was_deleted_with_its_experiment(project):
    run_tracked(project)
    client_of(project).delete_experiment(runs_of(project)[0].info.experiment_id)
    for _ in range(2):
        run_script(project, "score", "tracked=true")
    (run,) = runs_of(project)
    assert set(run.data.metrics) == {"val/mean_iu"}


def test_an_unknown_run_is_replaced(project):
    with mlflow_run("new", run=RunName("key", "0" * 32), project=project) as tracker:
        pass
    assert [run.info.run_id for run in runs_of(project)] == [tracker.run.id] != ["0" * 32]


def test_curves_appear_while_the_run_goes_on(project, monkeypatch):
    monkeypatch.setattr(tracking, "SEND_EVERY_S", 0.01)
    with mlflow_run("live", project=project) as tracker:
        tracker.log_metrics({"train/loss": 0.5}, 10)
        for _ in range(600):
            if points := curve(project, tracker.run.id):
                break
            time.sleep(0.05)
        assert points == [(10, 0.5)] and runs_of(project)[0].info.status == "RUNNING"


def test_a_failed_run_says_why(project):
    with pytest.raises(ValueError), mlflow_run("bad", project=project):
        raise ValueError("No space left")
    (run,) = runs_of(project)
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", "No space left")


def test_a_long_curve_arrives_whole(project):
    with mlflow_run("long", project=project) as tracker:
        for step in range(600):
            tracker.log_metrics({f"train/loss{index or ''}": step for index in range(6)}, step)
    assert sorted(curve(project, tracker.run.id)) == [(step, step) for step in range(600)]


def test_a_run_that_is_deleted_while_it_goes_on_holds_up_no_other(project, capsys):
    with mlflow_run("deleted", project=project) as tracker:
        client_of(project).delete_run(tracker.run.id)
        tracker.log_metrics({"train/loss": 1}, 1)
    assert "MLflow has refused" in capsys.readouterr().err
    assert list(project.glob("scratch/outbox/*")) == []


def test_each_class_name_gets_a_metric_of_its_own(project):
    names = ["a,b", "a'b", "a_b", "<b>x</b>", "../up", "a//b", "end/", "café", "", "x" * 300, "x" * 301, "Car", "car"]
    with mlflow_run("names", project=project) as tracker:
        tracker.log_metrics({f"val/iu/{name}": index for index, name in enumerate(names)}, 1)
    assert sorted(runs_of(project)[0].data.metrics.values()) == list(range(len(names)))


@pytest.mark.parametrize("name", ["my%20project", "what?", "a#b $c 100%"])
def test_any_workspace_name_gets_its_logs_and_nothing_appears_beside_it(tmp_path, name):
    root = toy_workspace(tmp_path / name)
    run_script(root, "train")
    (run,) = runs_of(root)
    assert "val/mean_iu" in run.data.metrics and list(root.glob("mlruns/*/artifacts/resolved.yaml"))
    assert list(tmp_path.iterdir()) == [root]


def test_a_moved_project_keeps_its_pictures_and_writes_none_in_its_old_place(project):
    with mlflow_run("before", project=project) as tracker:
        tracker.log_image("val/pred", PICTURE, 1)
    moved = shutil.move(project, project.parent / "else%20where" / project.name)
    run_script(moved, "configure")
    with chdir(moved):
        from mlflow import MlflowClient

        assert MlflowClient("sqlite:///mlflow.db").list_artifacts(tracker.run.id, "pictures")
    with mlflow_run("after", project=moved) as later:
        later.log_image("val/pred", PICTURE, 1)
    assert not project.exists()
    assert client_of(moved).list_artifacts(later.run.id, "pictures")
