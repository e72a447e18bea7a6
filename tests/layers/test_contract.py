"""What every registered layer must do. One without cases of its own is tried as `x -> y` on a small map."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES
from recaffe.net.graph import Graph
from recaffe.net.loading import load_weights
from tests.parity import fork_cases
from tests.parity.building import SCORES, TESTING, each, merged, one
from tests.parity.files import write_files
from tests.parity.layer_cases import GROUPS
from tests.parity.running import build, inputs

# These need a user's module, timm or a converted dataset, or write files. Each has tests of its own.
APART = {"Python", "SegmentationData", "HDF5Output", "Timm"}
APART |= {"DenseImageData", "ImageSegData", "ImageLabelmapData"}
# Their tops' sizes depend on the values, or they pass no gradient, or need a prototxt's own words.
APART |= {"DetectionOutput", "RegionProposal", "ROIPooling", "PSROIPooling", "PriorBoxClustered", "Unpooling"}

CASES = merged(
    *GROUPS.values(),
    each("Clip", "min: -0.5 max: 1"),
    each("Swish", "", "beta: 2"),
    each("Dropout"),
    {name: case for name, case in fork_cases.CASES.items() if "DetectionOutput" not in name},
    each("CropCenter", "crop_size: [0, 1, 1, 0]"),
    each("BinPooling", "rows: 3 columns: 2"),
    each("Pad", "before: 1 after: 2"),
    each("DarknetPooling", "kernel_size: 2 stride: 1"),
    each("NVBatchNorm", "scale_bias: true"),
    each("ForkDropout", "spatial: true"),
    each("SegAccuracy", "ignore_label: 255", tops="shares", x=SCORES, sparse=(2, 1, 3, 2)),
    each("BalancedSigmoidCrossEntropyLoss", tops="loss", x=SCORES, flag=SCORES),
    each(
        "WeightedSoftmaxWithLoss",
        tops="loss",
        more="loss_param { class_weighting: [1, 2, 3, 4] }",
        x=SCORES,
        label=(2, 1, 3, 2),
    ),
    each("Resize", x=(2, 3, 4, 5), reference=(2, 1, 7, 8)),
    each("Silence", tops=""),
    each("Pooling", "kernel_size: 2 stride: 2 round_mode: FLOOR"),
    each("Pooling", "pool: STOCHASTIC kernel_size: 2 stride: 2", positive=(2, 2, 3, 4)),
    each("Pooling", "pool: STOCHASTIC kernel_size: 2 stride: 2", job=TESTING, positive=(2, 2, 3, 4)),
    each("SegmentationLoss", tops="loss", x=SCORES, label=(2, 1, 3, 2)),
)
CASES |= {
    kind: one(kind)
    for kind in sorted(LAYER_TYPES.keys() - APART)
    if not any(f'type: "{kind}"' in case.text for case in CASES.values())
}
FIRST_OF_EACH_TYPE = list({name.split()[0]: name for name in reversed(CASES)}.values())


@pytest.fixture(scope="module", autouse=True)
def among_case_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("contract"))
        write_files(folder)
        yield


def every_value(net, given=None):
    return net.run(inputs(net) | (given or {}), frozenset(net.shapes))


def gradients(net, values):
    loss, learned = net.loss(values), [blob for blob in net.stored_blobs if blob.requires_grad]
    return torch.autograd.grad(loss, learned, materialize_grads=True) if loss.requires_grad else ()


@pytest.mark.parametrize("name", CASES)
def test_tops_have_the_stated_shapes_and_no_blob_is_written_twice(name):
    net = build(CASES[name])
    stated = Graph(net.graph.nodes, frozenset()).shapes({})
    values = inputs(net)
    for node in net.graph.nodes:
        bottoms = [values[bottom] for bottom in node.bottoms]
        versions = [x._version for x in bottoms]
        values = dict(zip(node.tops, node.run(*bottoms), strict=False)) | values
        assert [x._version for x in bottoms] == versions
    assert {x.dtype for x in values.values()} == {torch.float32}
    if name != "Filter":  # Its tops' length depends on the values.
        assert {value: tuple(x.shape) for value, x in values.items()} == stated


@pytest.mark.parametrize("name", CASES)
def test_memory_layout_changes_nothing(name):
    plain, other = build(CASES[name]), build(CASES[name])
    for blob in other.stored_blobs:
        if blob.ndim == 4:
            blob.data = blob.data.contiguous(memory_format=torch.channels_last)
    results = [(values, gradients(net, values)) for net in (plain, other) for values in [every_value(net)]]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_bfloat16_bottoms_work_and_losses_stay_float32(name):
    net = build(CASES[name])
    sources = [node for node in net.graph.nodes if node.layer.spec.type == "Parameter"]
    with torch.autocast("cpu", torch.bfloat16):
        values = every_value(net, {node.tops[0]: node.layer.blobs[0].bfloat16() for node in sources})
    assert all(x.isfinite().all() for x in (*values.values(), *gradients(net, values)))
    assert all(values[node.tops[0]].dtype == torch.float32 for node in net.graph.nodes if node.layer.is_loss)


@pytest.mark.parametrize("name", CASES)
def test_a_layer_that_draws_says_so(name):
    net, drawn = build(CASES[name]), set()
    for layer in net.layers:
        layer.draws = lambda layer=layer: drawn.add(layer) or torch.Generator()
    every_value(net)
    assert {layer for layer in drawn if layer.spec.bottom} == {layer for layer in net.layers if layer.is_random}


class OneDevice(TorchDispatchMode):
    """Refuses what a GPU would: a call that mixes devices, apart from scalars and copies."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor) and x.ndim]
        assert len({x.device for x in tensors}) < 2 or function is torch.ops.aten.copy_.default, function
        return function(*arguments, **options or {})


@pytest.mark.parametrize("name", [name for name in CASES if name != "Filter"])
def test_a_layer_stays_on_its_device_and_never_reads_values_back(name):
    net = build(CASES[name], context=Context(device=torch.device("meta")))
    with OneDevice():
        values = every_value(net)
    assert all(x.is_meta for x in values.values())


@pytest.mark.parametrize("suffix", [".caffemodel", ".caffemodel.h5"])
@pytest.mark.parametrize("name", [name for name in FIRST_OF_EACH_TYPE if "Parameter" in CASES[name].text])
def test_saved_blobs_load_again(name, suffix):
    saved, loaded = build(CASES[name]), build(CASES[name])
    for blob in loaded.stored_blobs:
        blob.assign(torch.zeros(blob.shape))
    saved.save(f"weights{suffix}")
    assert not load_weights(loaded, f"weights{suffix}").unfilled
    torch.testing.assert_close(loaded.stored_blobs, saved.stored_blobs, rtol=0, atol=0)


@pytest.mark.parametrize("name", FIRST_OF_EACH_TYPE)
def test_gradients_agree_with_a_finite_difference(name):
    def loss_after(distance):
        net = build(CASES[name])
        for blob, direction in zip((blob for blob in net.stored_blobs if blob.requires_grad), slopes, strict=False):
            blob.assign(blob + distance * direction)
        return net.loss(every_value(net)).item()

    net = build(CASES[name])
    slopes = gradients(net, every_value(net))
    norm = sum(slope.square().sum().item() for slope in slopes) ** 0.5
    step = 3e-3 / (norm or 1)
    assert (loss_after(step) - loss_after(-step)) / (2 * step) == pytest.approx(norm**2, rel=0.02)
