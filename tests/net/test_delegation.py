"""Nets in OpenVINO, against the plain graph."""

import os
import subprocess
import sys
import threading
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from recaffe.formats import schema
from recaffe.formats.prototxt import write_prototxt
from recaffe.layers.activations import ReLU
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net import delegation, openvino_runtime
from recaffe.net.network import Network
from recaffe.pycaffe.net import Net
from tests.layers.test_contract import CASES, FIRST_OF_EACH_TYPE, among_case_files, every_value  # noqa: F401
from tests.net.test_rewrites import conv
from tests.parity.running import build


@pytest.fixture
def runs(monkeypatch):
    """One entry for each pass that OpenVINO makes, with its check's. The second at any shape is handed over."""
    calls, call = [], openvino_runtime.Program.__call__
    monkeypatch.setattr(delegation, "PATIENCE", 1)
    monkeypatch.setattr(delegation, "LEAST_PASSES", 1)
    monkeypatch.setattr(openvino_runtime.Program, "__call__", lambda self, x: calls.append(self) or call(self, x))
    return calls


def small(channels=3, side=12):
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, channels, side, side]})
    n.conv = conv(n.data, channels, 3, pad=1)
    n.relu = L.ReLU(n.conv)
    n.out = L.LRN(L.PReLU(conv(n.relu, 8, 1)), local_size=5, alpha=0.5)
    definition = n.to_proto()
    definition.force_backward = True
    return definition


@pytest.fixture
def net(tmp_path):
    write_prototxt(tmp_path / "net.prototxt", small())
    return Net(tmp_path / "net.prototxt", schema.TEST)


def assert_as_plain(net, side=12, passes=3, blobs=("out",)):
    rng = np.random.default_rng(side)
    net.blobs["data"].reshape(1, 3, side, side)
    for _ in range(passes):
        net.forward(data=(x := rng.standard_normal((1, 3, side, side), np.float32)))
        plain = Network(small(), fast=False)
        for ours, theirs in zip(net.network.stored_blobs, plain.stored_blobs, strict=True):
            theirs.assign(ours.read())
        for name, expected in plain({"data": torch.from_numpy(x)}, blobs).items():
            np.testing.assert_allclose(net.blobs[name].data, expected.detach(), atol=1e-5)


@pytest.mark.parametrize("name", sorted({*FIRST_OF_EACH_TYPE, *(name for name in CASES if " tied" in name)}))
def test_each_layer_gives_its_own_values_on_later_inputs(name, runs):
    plain, fast = (build(CASES[name], fast).train(False) for fast in (False, True))
    fast.delegates = True
    with torch.no_grad():
        for _ in range(3):
            torch.testing.assert_close(every_value(fast), every_value(plain), rtol=1e-4, atol=1e-5, equal_nan=True)


def test_a_net_is_handed_over_once_it_has_done_enough_work_at_one_shape(net, runs, monkeypatch):
    arithmetic = 12 * 12 * (3 * 3 * 9 + 3 * 8)
    monkeypatch.setattr(delegation, "PATIENCE", 4 * (arithmetic + 5 * delegation.LAYER_WORK))
    assert_as_plain(net, passes=4)
    assert_as_plain(net, side=9, passes=2)
    assert not runs
    assert_as_plain(net, passes=2)
    assert len(runs) == 3 and len(set(runs)) == 1


def test_a_change_to_the_weights_shows_at_once_even_through_an_array_that_is_held(net, runs):
    assert_as_plain(net)
    net.params["conv"][0].data[...] *= 2
    assert_as_plain(net)
    assert len(set(runs)) == 2
    held = net.params["conv"][1].data
    for _ in range(3):
        held += 1
        assert_as_plain(net, passes=1)


def test_inner_blobs_and_gradients_are_still_there(net, runs):
    assert_as_plain(net, passes=4, blobs=("conv", "out"))
    assert runs
    net.backward(out=np.ones((1, 8, 12, 12)))
    assert net.params["conv"][0].diff.any()


def test_a_layer_that_takes_values_out_of_torchs_sight_stays_with_torch(net, runs, monkeypatch):
    monkeypatch.setattr(ReLU, "forward", lambda _, x: x * torch.from_numpy(x.detach().numpy() > 0))
    assert_as_plain(net, passes=4)
    assert len(runs) == 1


def test_a_net_whose_work_is_winograds_stays_with_torch(runs):
    net = Network(small(channels=128, side=32))
    net.delegates = True
    with torch.no_grad():
        for _ in range(3):
            net.compute({"data": torch.ones(1, 128, 32, 32)}, None)
    assert not runs


def test_a_net_with_a_large_blob_stays_with_torch(net, runs, monkeypatch):
    monkeypatch.setattr(delegation, "LARGEST_BLOB", 8 * 12 * 12 - 1)
    assert_as_plain(net)
    assert not runs


def test_without_openvino_the_net_runs_as_before(net, runs, monkeypatch):
    monkeypatch.setattr(openvino_runtime, "is_installed", lambda: False)
    assert_as_plain(net)
    assert not runs


def test_openvino_is_imported_without_its_telemetry_and_leaves_denormal_numbers_alone():
    code = """
import sys, numpy as np, torch
from recaffe.net.openvino_runtime import Program
from recaffe.net.recording import recorded
x = [torch.ones(4)]
assert Program(recorded(lambda x: [2 * x], x), False)(x)[0].tolist() == [2] * 4
assert np.float32(1e-30) * np.float32(1e-10) > 0
assert not [name for name in sys.modules if name.startswith(("openvino_telemetry", "torch._dynamo"))]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_nan_still_reaches_the_output(runs):
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 2]})
    n.out = L.ReLU(n.data)
    net = Network(n.to_proto())
    net.delegates = True
    with torch.no_grad():
        *_, last = (net.compute({"data": torch.tensor([[1, x]])}, None)["out"] for x in (2.0, 3.0, 4.0, np.nan))
    assert runs and last.isnan().tolist() == [[False, True]]


@pytest.mark.parametrize("cause", [OSError("no memory"), KeyboardInterrupt()])
def test_a_failed_import_leaves_the_net_with_torch(cause, net, runs, monkeypatch):
    def fail():
        raise ImportError from cause

    monkeypatch.setattr(openvino_runtime, "_core", fail)
    monkeypatch.setattr(openvino_runtime, "_lost", threading.Event())
    with pytest.raises(KeyboardInterrupt) if isinstance(cause, KeyboardInterrupt) else nullcontext():
        assert_as_plain(net)
    assert_as_plain(net)
    assert not runs


def test_a_forked_child_can_change_the_net_and_end(net, tmp_path):
    code = """
import gc, os, signal, sys, recaffe
from recaffe.net import delegation
delegation.PATIENCE = 1
net = recaffe.Net("net.prototxt", recaffe.TEST)
for _ in range(20):
    net.forward()
assert "openvino" in sys.modules
if not (child := os.fork()):
    signal.alarm(30)
    net.params["conv"][0].data[...] = 1
    for _ in range(20):
        net.forward()
    gc.collect()
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)


def test_a_signal_arrives_after_another_thread_has_freed_a_program():
    code = """
import signal, threading, torch
from recaffe.net.openvino_runtime import Program
from recaffe.net.recording import recorded
programs = [Program(recorded(lambda x: [2 * x], [torch.ones(4)]), False)]
(thread := threading.Thread(target=programs.clear)).start()
thread.join()
signal.signal(signal.SIGINT, lambda *_: print("arrived"))
signal.raise_signal(signal.SIGINT)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "arrived\n"
