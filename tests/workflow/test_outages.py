"""A real MLflow server, in this process, that is away or busy when it is told to be."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from mlflow import MlflowClient
from werkzeug.serving import make_server

from recaffe.formats.files import read_json
from recaffe.workflow.tracking import tracker
from recaffe.workflow.tracking.delivery import catch_up
from recaffe.workflow.tracking.models import MODELS_TAG
from tests.workflow.workspaces import run_script, run_tracked

MODEL = Path(__file__).parents[1] / "stored/v1/model"


class Server:
    def __init__(self, app):
        self.app, self.refuses = app, lambda path: None
        self.http = make_server("127.0.0.1", 0, self)
        self.address = f"http://127.0.0.1:{self.http.port}"

    def __call__(self, request, respond):
        if status := self.refuses(request["PATH_INFO"]):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond(status, [("Content-Length", "0")])
            return [b""]
        return self.app(request, respond)

    def runs(self, project):
        client = MlflowClient(self.address)
        experiment = client.get_experiment_by_name(project.name)
        return client.search_runs([experiment.experiment_id], order_by=["attributes.start_time ASC"])


@pytest.fixture(scope="module")
def running_server(empty_store, tmp_path_factory):
    from mlflow.server import app, handlers

    folder = tmp_path_factory.mktemp("server")
    handlers.initialize_backend_stores(f"sqlite:///{shutil.copy(empty_store, folder)}", None, folder.as_uri())
    server = Server(app)
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    yield server
    server.http.shutdown()


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.setattr(tracker, "LAST_TRIES_S", 0.3)
    running_server.refuses = lambda path: None
    return running_server


@pytest.fixture
def root(root, tmp_path):
    """With an experiment of its own."""
    return root.rename(root.with_name(tmp_path.name))


def assert_whole(run, server):
    assert run.info.status == "FINISHED" and set(run.data.metrics) == {"train/loss", "val/mean_iu"}
    assert run.data.params["seed"] and MlflowClient(server.address).list_artifacts(run.info.run_id)


@pytest.mark.parametrize("away_for", ["", "log-batch", "runs/update"])
def test_what_a_server_has_missed_arrives_with_the_next_command(root, server, away_for, capsys):
    server.refuses = lambda path: path.endswith(away_for) and "503 Service Unavailable"
    run_tracked(root, MLFLOW_TRACKING_URI=server.address)
    assert "The next command will send it" in capsys.readouterr().err

    server.refuses = lambda path: None
    run_script(root, "configure")
    assert "for another MLFLOW_TRACKING_URI" in capsys.readouterr().err and not (root / "mlflow.db").exists()
    run_script(root, "configure", MLFLOW_TRACKING_URI=server.address)
    (run,) = server.runs(root)
    assert_whole(run, server)
    assert list(root.glob("scratch/outbox/*")) == []

    run_tracked(root, MLFLOW_TRACKING_URI=server.address)
    assert len(server.runs(root)) == 1, "the reused model finds its run, though it never learned the id"


@pytest.mark.slow
def test_a_429_for_any_one_request_loses_nothing(root, server):
    requests = []
    server.refuses = requests.append
    run_script(root, "train", MLFLOW_TRACKING_URI=server.address)
    for refused in range(len(requests)):
        answers = iter([None] * refused + ["429 Too Many Requests"])
        server.refuses = lambda path, answers=answers: next(answers, None)
        run_script(root, "train", f"solver.base_lr={refused + 1}", MLFLOW_TRACKING_URI=server.address)
        assert list(root.glob("scratch/outbox/*/*")) == []
    server.refuses = lambda path: None
    runs = server.runs(root)
    assert len(runs) == len(requests) + 1
    for run in runs:
        assert_whole(run, server)


def test_a_sweep_that_no_server_has_heard_of_arrives_under_one_parent(root, server):
    run_script(root, "train", "-m", "seed=1,2", MLFLOW_TRACKING_URI=f"{server.address}/mistyped")
    assert read_json(next(root.glob("scratch/runs/*/0/train/run.json")))["mlflow_run"] is None
    run_script(root, "configure", MLFLOW_TRACKING_URI=server.address)
    parent, *children = server.runs(root)
    assert [child.data.tags["mlflow.parentRunId"] for child in children] == [parent.info.run_id] * 2
    for child in children:
        assert_whole(child, server)


@pytest.fixture
def uploading(root, server, tmp_path, monkeypatch):
    """With an experiment whose files go through the server."""
    from mlflow.server import ARTIFACTS_DESTINATION_ENV_VAR, SERVE_ARTIFACTS_ENV_VAR, handlers

    monkeypatch.setattr(handlers, "_artifact_repo", None)
    os.environ |= {SERVE_ARTIFACTS_ENV_VAR: "true", ARTIFACTS_DESTINATION_ENV_VAR: str(tmp_path / "served")}
    os.environ["MLFLOW_TRACKING_URI"] = server.address
    MlflowClient(server.address).create_experiment(root.name, "mlflow-artifacts:/")
    return tmp_path / "served"


def log_model(root, model):
    with tracker.mlflow_run("trained", project=root) as log:
        log.log_model(model, 7, {})


@pytest.mark.parametrize("away_for", ["", "model.caffemodel", "set-tag"])
def test_a_model_waits_for_its_server_and_outlives_its_folder(root, server, uploading, away_for):
    server.refuses = lambda path: path.endswith(away_for) and "503 Service Unavailable"
    log_model(root, shutil.copytree(MODEL, root / "model"))
    shutil.rmtree(root / "model")
    assert list(root.glob("scratch/outbox/*/model"))

    server.refuses = lambda path: None
    catch_up(root)
    (run,) = server.runs(root)
    assert run.info.status == "FINISHED" and len(json.loads(run.data.tags[MODELS_TAG])) == 1
    assert next(uploading.rglob("model.caffemodel")).read_bytes() == (MODEL / "model.caffemodel").read_bytes()
    assert list(root.glob("scratch/outbox/*")) == []


def test_a_model_that_is_too_large_for_the_server_holds_up_no_log(root, server, uploading, capsys):
    server.refuses = lambda path: path.endswith("model.caffemodel") and "413 Content Too Large"
    log_model(root, MODEL)
    assert "Raise its limit" in capsys.readouterr().err
    (run,) = server.runs(root)
    assert run.info.status == "FINISHED" and MODELS_TAG not in run.data.tags
    assert list(root.glob("scratch/outbox/*")) == []
