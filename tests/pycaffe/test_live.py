"""Every blob that a user reads is that of the last pass, and a user who reads none pays for none."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch

import recaffe as caffe
from recaffe import layers as L
from recaffe.pycaffe.replay.live import MAX_PLANS
from recaffe.pycaffe.replay.passes import Pass

pytestmark = [pytest.mark.usefixtures("workspace"), pytest.mark.pretend]


@pytest.fixture
def files(workspace):
    filler = {"type": "gaussian", "std": 0.3}
    n = caffe.NetSpec()
    n.data = L.DummyData(shape={"dim": [3, 2, 6, 6]}, data_filler=filler)
    n.target = L.Input(shape={"dim": [3, 2]})
    n.conv = L.Convolution(n.data, num_output=4, kernel_size=3, pad=1, weight_filler=filler, bias_term=False)
    n.norm = L.BatchNorm(n.conv)
    n.scale = L.Scale(n.norm, bias_term=True, in_place=True)
    n.relu = L.ReLU(n.scale)
    n.dropped = L.Dropout(n.relu)
    n.score = L.InnerProduct(n.dropped, num_output=2, weight_filler=filler)
    n.loss = L.EuclideanLoss(n.score, n.target)
    Path("net.prototxt").write_text(str(n.to_proto()))
    Path("solver.prototxt").write_text(
        'net: "net.prototxt" base_lr: 0.01 momentum: 0.9 lr_policy: "fixed" random_seed: 1 average_loss: 3 '
        "test_iter: 1 test_interval: 4 max_iter: 10"
    )


def all_arrays(solver):
    """A function for each array that a user can ask for."""
    nets = solver.net, solver.test_nets[0]
    blobs = [blob for net in nets for blob in net.blobs.values()]
    blobs += [blob for group in solver.net.params.values() for blob in group]
    return [lambda blob=blob, field=field: getattr(blob, field) for blob in blobs for field in ("data", "diff")]


@pytest.mark.parametrize("seed", range(8))
def test_late_looks_equal_arrays_that_were_held_all_along(files, seed):
    """Held arrays make a net keep every blob and update at once, as Caffe does."""
    lazy, eager = caffe.get_solver("solver.prototxt"), caffe.get_solver("solver.prototxt")
    looks, held = all_arrays(lazy), [look() for look in all_arrays(eager)]
    actions = [
        lambda solver: solver.step(1),
        lambda solver: solver.step(2),
        lambda solver: solver.net.forward(),
        lambda solver: solver.net.forward(start="relu"),
        lambda solver: solver.net.forward(end="norm"),
        lambda solver: solver.net.backward(),
        lambda solver: solver.test_nets[0].forward(),
        lambda solver: solver.net.params["conv"][0].data.__imul__(0.9),
        lambda solver: solver.net.blobs["target"].data.__iadd__(0.1),
        lambda solver: solver.net.save("saved.caffemodel") or solver.test_nets[0].copy_from("saved.caffemodel"),
    ]
    draws = random.Random(seed)
    for action in [actions[0], *draws.choices(actions, k=25)]:
        action(lazy), action(eager)
        for index in draws.sample(range(len(held)), draws.choice([0, 0, 1, 5])):
            assert np.linalg.norm(looks[index]() - held[index]) <= 1e-4 * np.linalg.norm(held[index]) + 1e-7


def test_replayed_dropout_has_the_mask_of_its_pass(files):
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    score = net.forward(blobs=["score"])["score"]
    assert (net.blobs["dropped"].data != 2 * net.blobs["relu"].data).any()
    assert net.blobs["dropped"].data.reshape(3, -1) @ net.params["score"][0].data.T == pytest.approx(score, abs=1e-5)


def test_replay_and_backward_leave_batch_norms_sums_alone(files):
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    net.forward()
    assert net.blobs["norm"].data.any()
    net.backward()
    assert net.params["norm"][2].data == 1


def test_partial_passes_draw_new_masks_and_skip_no_batch(files):
    net, other = (caffe.get_solver("solver.prototxt").net for _ in range(2))
    net.forward(), other.forward()
    masks = [net.forward(start="dropped", end="dropped")["dropped"] != 0 for _ in range(2)]
    assert (masks[0] != masks[1]).any()
    assert np.array_equal(net.forward(blobs=["data"])["data"], other.forward(blobs=["data"])["data"])


def test_steps_and_passes_replay_nothing_and_copy_no_weights(files, monkeypatch):
    solver, net = caffe.get_solver("solver.prototxt"), caffe.Net("net.prototxt", caffe.TEST)
    solver.param.test_initialization = False
    monkeypatch.setattr(Pass, "rerun", None)
    monkeypatch.setattr(torch.Tensor, "clone", None)
    for _ in range(3):
        solver.step(1)
        assert solver.net.blobs["loss"].data > 0
        assert net.forward()["loss"] >= 0
    assert {value.blob for value in solver.net.network.memory.last.values} == {"data", "target", "loss"}


def test_a_blob_is_kept_only_while_the_user_goes_on_looking(files):
    net = caffe.Net("net.prototxt", caffe.TEST)
    assert not net.blobs["norm"].data.any()
    for is_kept in True, False:
        net.forward()
        assert (net.network.value("norm") in net.network.memory.last.values) == is_kept


def test_smoothed_loss_survives_between_steps(files):
    solver, losses = caffe.get_solver("solver.prototxt"), []
    for _ in range(5):
        solver.step(1)
        losses.append(float(solver.net.blobs["loss"].data))
        assert solver.smoothed_loss == pytest.approx(np.mean(losses[-3:]))


def test_last_update_reaches_a_net_that_outlives_its_solver(files):
    solver, reference = caffe.get_solver("solver.prototxt"), caffe.get_solver("solver.prototxt")
    deploy, weights = caffe.Net("net.prototxt", caffe.TEST), reference.net.params["score"][0].data
    deploy.share_with(solver.net)
    solver.step(2), reference.step(2)
    del solver
    assert deploy.params["score"][0].data == pytest.approx(weights, abs=1e-6)


def test_train_net_that_shares_with_another_goes_on_learning(files):
    solver, other = caffe.get_solver("solver.prototxt"), caffe.Net("net.prototxt", caffe.TEST)
    other.params["score"][0].data[...] = 0.25
    solver.net.share_with(other)
    solver.step(1)
    weights = solver.net.params["score"][0]
    assert weights.diff.any() and weights.data + weights.diff == pytest.approx(np.full(weights.shape, 0.25))
    assert np.array_equal(other.params["score"][0].data, weights.data)


def test_passes_by_hand_and_apply_update_equal_steps(files):
    by_hand, stepped = caffe.get_solver("solver.prototxt"), caffe.get_solver("solver.prototxt")
    stepped.step(3)
    by_hand.step(1)
    for _ in range(2):
        by_hand.net.clear_param_diffs()
        by_hand.net.forward()
        by_hand.net.backward()
        by_hand.apply_update()
    assert by_hand.iter == 3
    assert by_hand.net.params["conv"][0].data == pytest.approx(stepped.net.params["conv"][0].data, abs=1e-5)


def test_a_look_at_the_weights_does_not_cost_training_its_layout(files):
    solver = caffe.get_solver("solver.prototxt")
    kernel = solver.net.network.stored_blobs[0]
    layout = kernel.stride()
    assert solver.test_nets[0].params["conv"][0].data.flags.c_contiguous
    solver.step(1)
    assert kernel.stride() == layout


def test_looking_at_each_blob_in_turn_keeps_few_graphs(files):
    net = caffe.Net("net.prototxt", caffe.TEST)
    for first in net.blobs:
        for second in "conv", "norm", "dropped":
            net.forward(blobs=[first, second])
    assert len(net.network._plans) <= MAX_PLANS + 1


@pytest.mark.parametrize("in_callback", [False, True])
def test_a_write_between_the_gradients_and_the_update_counts(in_callback, files):
    def ended(shift):
        solver = caffe.get_solver("solver.prototxt")
        weights = solver.net.params["score"][0]
        if in_callback:
            solver.add_callback(lambda: None, lambda: weights.data.__iadd__(shift))
            solver.step(1)
        else:
            solver.net.forward(), solver.net.backward()
            weights.data[...] += shift
            solver.apply_update()
        return weights.data

    np.testing.assert_allclose(ended(1), ended(0) + 1, atol=1e-6)


def test_a_held_array_of_statistics_follows_the_passes(files):
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    count = net.params["norm"][2].data
    net.forward(), net.forward()
    assert count == pytest.approx([1.999])
