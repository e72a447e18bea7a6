"""What the solver does beyond Caffe. tests/parity follows Caffe's own weights."""

from functools import partial

import numpy as np
import pytest
import torch

from recaffe.errors import ConfigError, NetError, OutputError, TrainingError
from recaffe.formats import wire
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net.network import Network
from recaffe.net.rewrites import convolution, wide
from recaffe.solver.orthogonal import orthogonalisers
from recaffe.solver.solver import Solver
from tests.solver.nets import linear_solver, weight


def test_adamw_keeps_the_decay_out_of_the_gradient():
    solver = Solver(linear_solver(type="AdamW", momentum=0.9, weight_decay=0.5))
    expected = 1.0
    for _ in range(5):
        solver.step(1)
        expected = expected * (1 - 0.1 * 0.5) - 0.1  # Adam's step for a constant gradient is the rate.
        assert weight(solver) == pytest.approx(expected, rel=1e-5)


def by_singular_values(x):
    left, values, right = np.linalg.svd(x.astype(np.float64), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return left * values @ right


@pytest.mark.parametrize("shape", [(3, 16), (33, 33), (128, 1152)])
@pytest.mark.parametrize("rank", [1, 3, 200])
@pytest.mark.parametrize("size", [1e-9, 1e6])
def test_orthogonalising_maps_the_singular_values_alone(shape, rank, size):
    rng = np.random.default_rng(0)
    x = np.float32(size * rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])))
    matrices = [x, np.float32(rng.normal(size=(shape[0], 2000)))]
    for matrix, factor in zip(matrices, orthogonalisers(list(map(torch.tensor, matrices))), strict=True):
        np.testing.assert_allclose(factor.numpy() @ matrix, by_singular_values(matrix), atol=1e-4)


def test_orthogonalising_zeros_gives_zeros():
    zeros = torch.zeros(9, 16)
    assert not (orthogonalisers([zeros]) @ zeros).any()


@pytest.mark.parametrize("as_factors", [False, True])
def test_muon_follows_its_formula_for_narrow_convolutions_and_adamw_elsewhere(as_factors, monkeypatch):
    if as_factors:
        monkeypatch.setattr(convolution, "HEAVY_WEIGHTS", {True: 0})
    n = NetSpec()
    n.x = L.DummyData(shape={"dim": [2, 10, 5, 4]}, data_filler={"type": "gaussian"})
    n.narrow = L.TanH(L.Convolution(n.x, num_output=100, kernel_size=3, weight_filler={"type": "xavier"}))
    n.classes = L.Convolution(n.narrow, num_output=3, kernel_size=1, weight_filler={"type": "xavier"}, loss_weight=1)
    settings = {"net_param": n.to_proto(), "momentum": 0.8, "weight_decay": 0.5, "iter_size": 2, "random_seed": 1}
    solver, twin = Solver(linear_solver(type="Muon", **settings)), PlainSolver(linear_solver(type="AdamW", **settings))
    (ours, *others), (theirs, *their_others) = solver.net.stored_blobs, twin.net.stored_blobs
    history = 0
    for iteration in range(3):
        twin.iter = iteration
        twin.compute_gradients()
        gradient = theirs.grad.flatten(1).numpy() / 2
        history = 0.8 * history + 0.2 * gradient
        direction = by_singular_values(0.8 * history + 0.2 * gradient).reshape(ours.shape)
        expected = theirs.detach().numpy() * (1 - 0.1 * 0.5) - 0.1 * 0.2 * 100**0.5 * direction
        twin.updater.apply(0.1, iteration)
        solver.step(1)
        np.testing.assert_allclose(ours.detach(), expected, atol=1e-4)
        torch.testing.assert_close(others, their_others, atol=1e-4, rtol=0)
        with torch.no_grad():
            theirs.copy_(ours)


def test_the_rate_rises_linearly_over_the_warm_up():
    solver, rates = Solver(linear_solver(warmup_iter=4, lr_policy="poly", power=1, max_iter=10)), []
    for _ in range(6):
        solver.step(1)
        rates.append(solver.rate)
    np.testing.assert_allclose(rates, [0.1 * min((t + 1) / 4, 1) * (1 - t / 10) for t in range(6)], rtol=1e-6)
    assert weight(solver) == pytest.approx(1 - 2 * sum(rates), rel=1e-5)


@pytest.mark.parametrize("rate", [0, 1e-14])
def test_sgd_is_exact_at_the_papers_tiny_rates(rate):
    solver = Solver(linear_solver(slope=1e6, start=0, base_lr=rate, momentum=0.99))
    solver.step(2)
    assert weight(solver) == pytest.approx(-rate * 1e6 * 2.99, rel=1e-5, abs=0)


def test_the_smoothed_loss_keeps_its_window_between_steps():
    solver = Solver(linear_solver(average_loss=3))
    for _ in range(5):
        solver.step(1)
    assert solver.smoothed_loss == pytest.approx(np.mean([6 * (1 - 0.2 * t) for t in (2, 3, 4)]))


def test_a_loss_that_is_not_finite_stops_at_its_iteration(tmp_path):
    solver = Solver(linear_solver(slope=1e20, base_lr=1, max_iter=5, snapshot_prefix=str(tmp_path / "a")))
    with pytest.raises(TrainingError, match="-inf at iteration 1"):
        solver.solve()
    assert not list(tmp_path.iterdir())


def test_weights_ruined_by_the_last_update_are_not_saved(tmp_path):
    solver = Solver(linear_solver(slope=1e20, base_lr=1e20, max_iter=1, snapshot_prefix=str(tmp_path / "a")))
    with pytest.raises(TrainingError, match=r'"y".*not finite'):
        solver.solve()
    assert not list(tmp_path.iterdir())


def test_a_snapshot_that_could_not_be_written_is_refused_before_training(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    solver = Solver(linear_solver(max_iter=5, snapshot_prefix=str(tmp_path / "file/a")))
    with pytest.raises(OutputError, match="snapshot_prefix"):
        solver.solve()
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 10)
    solver.param.snapshot_prefix = str(tmp_path / "a")
    with pytest.raises(OutputError, match="HDF5"):
        solver.solve()
    assert solver.iter == 0


def test_a_snapshot_of_another_solver_type_is_refused_and_changes_nothing(tmp_path):
    first = Solver(linear_solver(snapshot_prefix=str(tmp_path / "a")))
    first.step(1)
    second = Solver(linear_solver(type="Adam"))
    with pytest.raises(NetError, match=r"a_iter_1\.solverstate.*Adam needs 2"):
        second.restore(first.snapshot())
    assert (second.iter, weight(second)) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "Adamm"}, 'Did you mean "Adam"'),
        ({"lr_policy": ""}, "Choose from: fixed"),
        ({"lr_policy": "step"}, "needs stepsize"),
        ({"type": "AdaGrad", "momentum": 0.9}, "Make it 0"),
        ({"regularization_type": "L3"}, "L1 or L2"),
        ({"iter_size": 0}, "iter_size is 0"),
        ({"train_net": "a.prototxt"}, "exactly one"),
        ({"test_iter": [1]}, "test_interval"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        Solver(linear_solver(**settings))


class PlainSolver(Solver):
    net_type = staticmethod(partial(Network, fast=False))


@pytest.mark.parametrize(
    "settings",
    [
        {"momentum": 0.9},
        {"type": "Nesterov", "momentum": 0.9, "iter_size": 2, "regularization_type": "L1"},
        {"type": "AdaDelta", "momentum": 0.9, "iter_size": 30, "delta": 1e-2},
        {"clip_gradients": 0.1},
    ],
)
def test_wide_layers_updated_from_factors_follow_the_plain_graph(settings, monkeypatch):
    monkeypatch.setattr(wide, "WIDE", 0)
    monkeypatch.setattr(convolution, "HEAVY_WEIGHTS", {True: 0})
    n = NetSpec()
    n.x = L.DummyData(shape={"dim": [2, 10, 4, 3]}, data_filler={"type": "gaussian"})
    n.fc6 = L.TanH(L.Convolution(n.x, num_output=150, kernel_size=3, weight_filler={"type": "xavier"}))
    n.fc7 = L.TanH(L.InnerProduct(n.fc6, num_output=70, weight_filler={"type": "xavier"}), loss_weight=1)
    param = linear_solver(net_param=n.to_proto(), base_lr=0.01, weight_decay=0.1, random_seed=1, **settings)
    changes = []
    for solver in Solver(param), PlainSolver(param):
        before = [blob.detach().clone() for blob in solver.net.stored_blobs]
        solver.step(3)
        changes.append([blob - old for blob, old in zip(solver.net.stored_blobs, before, strict=True)])
        solver.compute_gradients()
        assert sum(bool(blob.factors) for blob in solver.net.stored_blobs) == (2 if solver.net.fast else 0)
    for ours, plain in zip(*changes, strict=True):
        assert (ours - plain).norm() < 1e-4 * plain.norm()
