"""Recorded passes against plain ones."""

from pathlib import Path

import numpy as np
import pytest
import torch

from recaffe.errors import DataError
from recaffe.formats import schema
from recaffe.formats.prototxt import read_net
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.solver.recording import REHEARSALS, Recording, Repeater, can_record
from recaffe.solver.solver import Solver
from tests.parity.conftest import among_case_files, case_files  # noqa: F401
from tests.parity.net_cases import GROUPS
from tests.parity.running import set_blobs

pytestmark = pytest.mark.gpu

TRAINABLE = {
    name: case
    for cases in GROUPS.values()
    for name, case in cases.items()
    if case.job.get("backward") and case.job.get("phase") == schema.TRAIN and "arrays" not in case.job
}


class PlainSolver(Solver):
    records_passes = False


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda *arguments: calls.append(1) or replay(*arguments))
    return calls


def solver_for(net, **settings):
    defaults = {"base_lr": 1e-5, "lr_policy": "fixed", "momentum": 0.9, "random_seed": 1, "average_loss": 100}
    return schema.SolverParameter(train_net_param=net, **defaults | settings)


def drawn(net):
    """With other inputs at each pass, which are also good as labels and under a logarithm."""
    for layer in net.layer:
        if layer.type == "Input":
            layer.type = "DummyData"
            layer.dummy_data_param.shape.extend(layer.input_param.shape)
            layer.dummy_data_param.data_filler.add(type="uniform", min=0.1, max=0.9)
    return net


def classifier(label):
    n = NetSpec()
    n.data = L.DummyData(shape={"dim": [4, 3, 12, 12]}, data_filler={"type": "gaussian"})
    n.label = label
    x = L.Convolution(n.data, num_output=16, kernel_size=3, weight_filler={"type": "msra"})
    x = L.Pooling(L.ReLU(L.BatchNorm(x)), pool="STOCHASTIC", kernel_size=2, stride=2)
    n.score = L.InnerProduct(L.Dropout(L.Dropout(x)), num_output=3, weight_filler={"type": "xavier"})
    n.loss = L.SoftmaxWithLoss(n.score, n.label)
    return n.to_proto()


@pytest.mark.usefixtures("among_case_files")
@pytest.mark.parametrize("name", TRAINABLE)
def test_each_layer_trains_alike_when_recorded(name, gpu, replays):
    Path("case.prototxt").write_text(TRAINABLE[name].text)
    recorded, plain = (kind(solver_for(drawn(read_net("case.prototxt"))), gpu) for kind in (Solver, PlainSolver))
    for solver in recorded, plain:
        set_blobs(solver.net)
        solver.step(REHEARSALS + 2)
    assert len(replays) == 2 * can_record(recorded.net)
    torch.testing.assert_close(recorded.updater.stored_history(), plain.updater.stored_history())
    torch.testing.assert_close(list(recorded.losses.values()), list(plain.losses.values()), rtol=1e-6, atol=0)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("iter_size", [1, 3])
def test_draws_statistics_and_sums_of_passes_are_the_same_bits(iter_size, precision, gpu, replays):
    label = L.DummyData(shape={"dim": [4]}, data_filler={"type": "uniform", "max": 2.9})
    param = solver_for(classifier(label), base_lr=0.01, iter_size=iter_size)
    recorded, plain = Solver(param, gpu, precision), PlainSolver(param, gpu, precision)
    recorded.step(6), plain.step(6)
    assert len(replays) == 6 * iter_size - REHEARSALS
    assert recorded.losses.values() == plain.losses.values()
    assert all(map(torch.equal, recorded.net.stored_blobs, plain.net.stored_blobs))


def test_muons_replayed_update_is_the_same_bits(gpu, monkeypatch):
    net = classifier(L.DummyData(shape={"dim": [4]}, data_filler={"type": "uniform", "max": 2.9}))
    recorded, plain = (Solver(solver_for(net, base_lr=0.01, type="Muon"), gpu) for _ in range(2))
    recorded.step(10)
    assert any(repeater._graph for repeater in recorded.updater._repeaters.values())
    monkeypatch.setattr(Repeater, "__call__", lambda self, work, *lists: work(*lists))
    plain.step(10)
    assert all(map(torch.equal, recorded.net.stored_blobs, plain.net.stored_blobs))


def labelled_by(labels, gpu, **settings):
    memory = {"batch_size": 4, "channels": 1, "height": 1, "width": 1}
    net = classifier(L.MemoryData(ntop=2, **memory)[1])
    solver = Solver(solver_for(net, max_iter=len(labels) // 4, **settings), gpu)
    [source] = (layer for layer in solver.net.layers if layer.spec.type == "MemoryData")
    source.set_arrays(np.zeros((len(labels), 1, 1, 1)), labels)
    return solver


@pytest.mark.parametrize(("place", "label"), [(0, 3), (13, -1), (19, 7)])
def test_a_bad_label_stops_the_run_before_its_snapshot(place, label, gpu, tmp_path):
    labels = np.zeros(20)
    labels[place] = label
    with pytest.raises(DataError, match=f'"loss".*found the label {label}, and expected 0 to 2'):
        labelled_by(labels, gpu, snapshot_prefix=str(tmp_path / "model")).solve()
    assert not list(tmp_path.iterdir())
