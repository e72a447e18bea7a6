import pytest
import torch

from recaffe.formats import schema
from recaffe.layers.blob import owner_of
from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES
from recaffe.segmentation.models.probing import beyond_caffe
from tests.parity import fork_cases
from tests.parity.harness import assert_close, expected
from tests.parity.net_cases import GROUPS
from tests.parity.running import build, inputs, stored

pytestmark = [pytest.mark.usefixtures("among_case_files"), pytest.mark.pretend]


@pytest.fixture(autouse=True)
def own_process(monkeypatch):
    """As in a command, where a GPU keeps all of float32's bits."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def assert_follows_caffe(case, theirs, device, fast, blobs):
    """`blobs` picks the names of those to keep; rewrites may drop the others."""
    net = build(case, fast, Context(device=device))
    assert [layer.name for layer in net.layers] == theirs["layers"].tolist()
    assert net.outputs == theirs["outputs"].tolist()
    names = [name for name in net.values if f"0 {name}" in theirs and blobs(net, name)]
    for step in range(case.job.get("passes", 1)):
        values = net.run(inputs(net), net.graph.kept | {net.value(name) for name in names})
        for name in names:
            assert_close(f"{name} in pass {step}", values[net.value(name)], theirs[f"{step} {name}"])

    loss = net.loss(values)
    if case.job.get("backward") and loss.requires_grad:
        loss.backward()
    for name, blob in reversed(stored(net).items()):
        if f"data {name}" in theirs:
            assert_close(name, blob, theirs[f"data {name}"])
        if f"diff {name}" in theirs and torch.is_grad_enabled():
            gradient = torch.zeros_like(blob) if owner_of(blob).grad is None else owner_of(blob).grad
            assert_close(f"the gradient of {name}", gradient.reshape(blob.shape), theirs[f"diff {name}"])


def is_result(net, name):
    return name in net.outputs or name.startswith("y")


WITH_FORKS = GROUPS | {"forks": fork_cases.CASES}


@pytest.mark.parametrize(("group", "name"), [(group, name) for group, cases in WITH_FORKS.items() for name in cases])
def test_tops_and_gradients_are_caffes(group, name, device):
    case, theirs = WITH_FORKS[group][name], expected(group, name)
    assert_follows_caffe(case, theirs, device, fast=False, blobs=lambda net, name: True)
    assert_follows_caffe(case, theirs, device, fast=True, blobs=is_result)
    with torch.no_grad():
        assert_follows_caffe(case, theirs, device, fast=True, blobs=is_result)


def test_every_layer_of_caffe_is_compared():
    text = "".join(case.text for cases in GROUPS.values() for case in cases.values())
    left_out = {kind for kind in LAYER_TYPES if f'type: "{kind}"' not in text}
    left_out -= set(beyond_caffe(schema.NetParameter(layer=[{"type": kind} for kind in left_out])))
    not_in_caffe_1_0 = {"Swish", "Clip", "SegmentationData", "SegmentationLoss"}
    assert left_out - {"Python"} == not_in_caffe_1_0 | {"HDF5Output"}  # It has no top.
