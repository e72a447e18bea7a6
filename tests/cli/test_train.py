import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

from recaffe.cli.main import main
from recaffe.formats import schema
from recaffe.formats.blobs import to_array
from recaffe.formats.weights import read_weights
from recaffe.segmentation.tracker import Tracker
from recaffe.tools.solver_log import CaffeLog
from tests.pycaffe.project import WEIGHTS, write_caffemodel, write_project
from tests.pycaffe.workspace import workspace  # noqa: F401

pytestmark = pytest.mark.usefixtures("workspace")

START = "-weights", "start.caffemodel"
DRAWING_LAYER = """
import os, pathlib, caffe

class L(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = 5 + int(os.environ["RANK"])

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        pathlib.Path("seen by " + os.environ["RANK"]).write_text(str(self.blobs[0].data[0]))

    def backward(self, top, propagate_down, bottom):
        pass
"""


def train(*arguments):
    return main(["train", "-solver", "solver.prototxt", *arguments])


def saved():
    return sorted(path.name for path in Path().glob("*_iter_*.caffemodel*"))


def signal_at_iteration_2(monkeypatch, number):
    monkeypatch.setattr(
        CaffeLog, "displayed", lambda _, iteration, *rest: iteration == 2 and signal.raise_signal(number)
    )


@pytest.mark.parametrize(("snapshot_format", "suffix"), [("BINARYPROTO", ""), ("HDF5", ".h5")])
def test_fault_7_moved_snapshot_resumes_to_the_unbroken_result(snapshot_format, suffix):
    write_project(batch=3, snapshot_format=snapshot_format)
    assert train(*START) == 0
    unbroken = read_weights(Path(f"small_iter_6.caffemodel{suffix}").rename("unbroken"))
    Path("moved").mkdir()
    for path in Path().glob("small_iter_4.*"):
        path.rename("moved" / path)
    assert train("-snapshot", f"moved/small_iter_4.solverstate{suffix}") == 0
    np.testing.assert_equal(read_weights(f"small_iter_6.caffemodel{suffix}"), unbroken)


def test_fault_8_each_test_sees_the_same_records_and_a_misfit_is_noted(capsys):
    write_project(batch=3, base_lr=0)
    assert train(*START) == 0
    log = capsys.readouterr().err.splitlines()
    losses = [line.split("] ")[1] for line in log if "Test loss" in line]
    assert len(losses) == 3 and len(set(losses)) == 1
    assert any("has 10 records, and 2 batches of 3 are 6: the last 4 are left out" in line for line in log)


def test_fault_9_loss_that_is_not_finite_stops_training_and_saves_nothing(capsys):
    write_project(base_lr=1e38, snapshot=0)
    assert train(*START) == 1
    assert "Lower base_lr" in capsys.readouterr().err and saved() == []


def test_fault_9_sigterm_saves_and_does_not_report_success(monkeypatch):
    write_project(snapshot_after_train="false")
    signal_at_iteration_2(monkeypatch, signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        train(*START)
    assert saved() == ["small_iter_3.caffemodel"] and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_fault_9_unwritable_snapshot_folder_is_refused_before_training(capsys):
    write_project(snapshot=0, snapshot_prefix='"net.prototxt/small"')
    assert train(*START) == 1
    log = capsys.readouterr().err
    assert "snapshot_prefix" in log and "Iteration 0" not in log


@pytest.mark.parametrize(
    ("number", "arguments", "iterations"),
    [
        (signal.SIGINT, [], [3]),
        (signal.SIGHUP, [], [3, 4, 6]),
        (signal.SIGINT, ["-sigint_effect=none"], [4, 6]),
        (signal.SIGHUP, ["-sighup_effect=stop"], [3]),
    ],
)
def test_signals_have_caffes_effects(monkeypatch, number, arguments, iterations):
    write_project()
    signal_at_iteration_2(monkeypatch, number)
    assert train(*START, *arguments) == 0
    assert saved() == [f"small_iter_{iteration}.caffemodel" for iteration in iterations]


def test_snapshots_are_named_after_the_solver_without_a_prefix():
    write_project(snapshot_prefix=None)
    assert train() == 0
    assert saved() == ["solver_iter_4.caffemodel", "solver_iter_6.caffemodel"]


def test_later_weights_win_and_the_flag_replaces_the_solvers(capsys):
    write_project(base_lr=0, weights='"start.caffemodel,ones.caffemodel"')
    ones = [np.ones_like(array) for array in WEIGHTS["score"]]
    write_caffemodel("ones.caffemodel", {"score": ones})
    assert train() == 0
    np.testing.assert_equal(read_weights("small_iter_6.caffemodel"), {**WEIGHTS, "score": ones})
    assert "No weights" not in capsys.readouterr().err
    assert train("-weights", "ones.caffemodel") == 0
    assert "No weights for layer hidden" in capsys.readouterr().err


@pytest.mark.parametrize("rule", ["SGD", "Nesterov"])
def test_snapshot_diff_saves_the_last_update(rule):
    write_project(max_iter=1, snapshot_diff="true", type=f'"{rule}"')
    assert train(*START) == 0
    net = schema.NetParameter.FromString(Path("small_iter_1.caffemodel").read_bytes())
    blob = next(layer for layer in net.layer if layer.name == "score").blobs[0]
    assert any(blob.diff) and to_array(blob) + to_array(blob, "diff") == pytest.approx(WEIGHTS["score"][0], abs=1e-6)


def test_stage_and_level_choose_the_train_nets_layers(capsys):
    rule = 'include { stage: "b" min_level: 2 }'
    write_project(extra_layers=f'layer {{ name: "sum" type: "Reduction" bottom: "score" top: "sum" {rule} }}')
    assert train("-stage", "a,b", "-level", "2") == 0
    lines = [line for line in capsys.readouterr().err.splitlines() if "sum = " in line]
    assert lines and all("Train net output" in line for line in lines)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_gpu_solver_without_a_gpu_says_so_and_trains(capsys):
    write_project(solver_mode="GPU")
    assert train() == 0
    assert "Running on the CPU" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="there is one GPU")
def test_two_devices_train_as_one_with_both_batches():
    write_project(batch=4)
    assert train(*START) == 0
    expected = read_weights(Path("small_iter_6.caffemodel").rename("one"))
    write_project(batch=2)
    assert train(*START, "-gpu", "0,1") == 0
    for name, arrays in read_weights("small_iter_6.caffemodel").items():
        assert arrays[0] == pytest.approx(expected[name][0], abs=1e-5)


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="there is one GPU")
def test_all_ranks_start_from_the_first_ranks_weights():
    Path("drawing.py").write_text(DRAWING_LAYER)
    Path("net.prototxt").write_text(
        'layer { name: "own" type: "Python" top: "loss" loss_weight: 1 python_param { module: "drawing" layer: "L" } }'
    )
    Path("solver.prototxt").write_text(
        'net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 1 snapshot_after_train: false'
    )
    assert train("-gpu", "0,1") == 0
    assert Path("seen by 0").read_text() == Path("seen by 1").read_text() == "5.0"


def test_training_needs_no_sighup(monkeypatch):
    monkeypatch.delattr(signal, "SIGHUP")
    write_project()
    assert train() == 0 and "small_iter_6.caffemodel" in saved()


def test_mlflow_gets_the_settings_losses_and_test_outputs(monkeypatch):
    logged, settings = {}, {}

    class Recorder(Tracker):
        def log_metrics(self, metrics, step):
            logged.update({(name, step): value for name, value in metrics.items()})

    @contextmanager
    def mlflow_run(name, params):
        settings.update(params)
        yield Recorder()

    monkeypatch.setattr("recaffe.workflow.tracking.tracker.mlflow_run", mlflow_run)
    write_project()
    assert train(*START, "-mlflow") == 0
    assert settings["solver.max_iter"] == "6" and logged["train/lr", 4] == pytest.approx(0.05)
    assert {("train/loss", 0), ("train/smoothed_loss", 6), ("test/accuracy", 6)} <= logged.keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-solver="], "-solver is missing"),
        (["-solver", "net.prototxt"], "net.prototxt"),
        (["-weights", "a", "-snapshot", "b"], "Both -snapshot and -weights"),
        (["-weights", "other.caffemodel"], "no layer of the net"),
        (["-snapshot", "start.caffemodel"], "start.caffemodel"),
        (["-gpu", "0,0"], '-gpu is "0,0"'),
        (["-sigint_effect", "stopp"], 'Did you mean "stop"'),
        (["-precision", "half"], "bfloat16"),
        (["stray"], '"stray" belongs to no flag'),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(arguments, message, capsys):
    write_project()
    write_caffemodel("other.caffemodel", {"other": WEIGHTS["score"]})
    assert train(*arguments) == 1
    assert message in capsys.readouterr().err.partition("recaffe: error:")[2] and saved() == []
