import shutil
import socket
import time

import numpy as np
import pytest
from mlflow import MlflowClient

from recaffe.workflow import tracking
from recaffe.workflow.tracking import mlflow_run
from tests.workflow.workspaces import client_of, run_script, run_tracked, runs_of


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


def test_scoring_starts_a_run_when_trainings_was_deleted_with_its_experiment(project):
    run_tracked(project)
    client_of(project).delete_experiment(runs_of(project)[0].info.experiment_id)
    run_script(project, "score", "tracked=true")
    (run,) = runs_of(project)
    assert set(run.data.metrics) == {"val/mean_iu"}


def test_an_unknown_run_is_replaced(project):
    with mlflow_run("new", run_id="0" * 32, project=project) as tracker:
        pass
    assert [run.info.run_id for run in runs_of(project)] == [tracker.run_id] != ["0" * 32]


def test_curves_appear_while_the_run_goes_on(project, monkeypatch):
    monkeypatch.setattr(tracking, "SEND_EVERY_S", 0.01)
    with mlflow_run("live", project=project) as tracker:
        tracker.log_metrics({"train/loss": 0.5}, 10)
        for _ in range(600):
            if points := curve(project, tracker.run_id):
                break
            time.sleep(0.05)
        assert points == [(10, 0.5)] and runs_of(project)[0].info.status == "RUNNING"


def test_a_failed_run_says_why(project):
    with pytest.raises(ValueError), mlflow_run("bad", project=project):
        raise ValueError("No space left")
    (run,) = runs_of(project)
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", "No space left")


def test_what_was_logged_during_an_outage_arrives_after_it(project, monkeypatch, capsys):
    monkeypatch.setattr(tracking, "SEND_EVERY_S", 0.01)
    with mlflow_run("outage", project=project) as tracker, monkeypatch.context() as outage:
        outage.delattr(MlflowClient, "log_batch")
        for step in range(2500):
            tracker.log_metrics({"train/loss": step}, step)
        while "cannot log" not in capsys.readouterr().err:
            time.sleep(0.01)
    assert sorted(curve(project, tracker.run_id)) == [(step, step) for step in range(2500)]


def test_a_server_that_does_not_answer_costs_no_training(root, monkeypatch, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with mlflow_run("alone", project=root) as tracker:
            tracker.log_metrics({"train/loss": 1}, 1)
    assert "cannot log to MLFLOW_TRACKING_URI" in capsys.readouterr().err
    assert tracker.run_id is None and not (root / "mlflow.db").exists()


def test_each_class_name_gets_a_metric_of_its_own(project):
    names = ["a,b", "a'b", "a_b", "<b>x</b>", "../up", "a//b", "end/", "café", "", "x" * 300, "x" * 301, "Car", "car"]
    with mlflow_run("names", project=project) as tracker:
        tracker.log_metrics({f"val/iu/{name}": index for index, name in enumerate(names)}, 1)
    assert sorted(runs_of(project)[0].data.metrics.values()) == list(range(len(names)))


def test_a_moved_project_keeps_its_pictures_and_writes_none_in_its_old_place(project):
    with mlflow_run("before", project=project) as tracker:
        tracker.log_image("val/pred", np.zeros((4, 4, 3), np.uint8), 1)
    moved = shutil.move(project, project.parent / "elsewhere" / project.name)
    with mlflow_run("after", project=moved) as later:
        later.log_image("val/pred", np.zeros((4, 4, 3), np.uint8), 1)
    assert not project.exists()
    assert all(client_of(moved).list_artifacts(run, "pictures") for run in (tracker.run_id, later.run_id))
