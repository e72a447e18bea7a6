"""Each rewrite against the plain graph, in outputs and gradients."""

import numpy as np
import pytest
import torch

from recaffe import process
from recaffe.formats import schema
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net.coordinates import crop
from recaffe.net.graph import Graph, Value
from recaffe.net.interpolation import interpolate
from recaffe.net.network import Network
from recaffe.net.rewrites import REWRITES, convolution, wide
from recaffe.net.rewrites.products import product

FROZEN = [{"lr_mult": 0}]


def start(channels=3):
    n = NetSpec()
    n.data = L.Input(shape={"dim": [2, channels, 64, 64]})
    return n


def conv(x, outputs, kernel, **options):
    fillers = {"weight_filler": {"type": "msra"}, "bias_filler": {"type": "gaussian", "std": 0.3}}
    return L.Convolution(x, num_output=outputs, kernel_size=kernel, **fillers, **options)


def build(n, phase=schema.TRAIN):
    net = Network(n.to_proto(), phase)
    generator = torch.Generator().manual_seed(0)
    for layer in net.layers:
        if layer.spec.type in ("BatchNorm", "Scale"):
            for blob in layer.blobs:
                blob.assign(torch.rand(blob.shape, generator=generator) + 0.5)
    interpolate(net)
    return net


def results(net, graph, x):
    x = x.clone().requires_grad_(graph.learning)
    with torch.set_grad_enabled(graph.learning):
        y = graph.run({Value("data"): x})[net.value("out")]
    if not graph.learning:
        return [y]
    direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    return [y, *torch.autograd.grad(y, [x, *(blob for blob in net.stored_blobs if blob.requires_grad)], direction)]


def assert_agrees(net, size, rewrites=REWRITES, batch=2, modes=(True, False)):
    """Returns the rewritten graph of the last mode."""
    x = torch.randn(batch, net.shapes[Value("data")][1], *size, generator=torch.Generator().manual_seed(sum(size)))
    for learning in modes:
        plain = graph = Graph(net.graph.nodes, net.graph.kept, learning)
        for rewrite in rewrites:
            graph = rewrite(graph)
        expected = results(net, plain, x)
        for ours, theirs in zip(results(net, graph, x), expected, strict=True):
            assert ours.shape == theirs.shape
            assert (ours - theirs).norm() <= 2e-5 * theirs.norm()
    return graph


def operations(graph):
    return [type(node.layer).__name__ for node in graph.nodes]


def residual_net():
    n = start()
    x = L.ReLU(
        L.Scale(L.BatchNorm(conv(n.data, 6, 3, pad=1), use_global_stats=True), bias_term=True), negative_slope=0.1
    )
    y = L.Scale(L.BatchNorm(conv(L.Dropout(x), 6, 3, pad=2, dilation=2, group=2, bias_term=False)))
    x = L.ReLU(L.Eltwise(x, y), in_place=True)
    x = L.Crop(L.Pooling(x, kernel_size=3, stride=2, pad=1), L.Pooling(x, kernel_size=2, stride=2))
    x = L.Deconvolution(x, num_output=6, kernel_size=3, stride=2, bias_term=False, param=FROZEN)
    n.out = crop(x, n.data)
    return n


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("phase", [schema.TRAIN, schema.TEST])
def test_each_rewrite_alone_fires_and_keeps_outputs_and_gradients(rewrite, phase, monkeypatch):
    monkeypatch.setattr(wide, "WIDE", 0)
    n = residual_net()
    x = L.Pooling(conv(n.out, 4, 3, pad=20), kernel_size=2, stride=2)
    n.out = L.InnerProduct(x, num_output=5, weight_filler={"type": "msra"})
    net = build(n, phase)
    assert operations(assert_agrees(net, (64, 64), [rewrite], modes=(False, True))) != operations(net.graph)
    assert_agrees(build(residual_net(), phase), (17, 22), [rewrite])


def test_inference_folds_normalisation_into_convolutions():
    graph = assert_agrees(build(residual_net(), schema.TEST), (19, 14))
    assert [name for name in operations(graph) if name not in ("Split", "Dropout", "Pooling", "Crop")] == [
        "Input",
        *["FusedConvolution"] * 2,
        "Eltwise",
        "ReLU",
        "Upsampling",
    ]


def test_a_wanted_blob_is_never_fused_away():
    net, x = build(residual_net(), schema.TEST), {"data": torch.randn(1, 3, 9, 12)}
    with torch.no_grad():
        everything = Graph(net.graph.nodes, frozenset(net.values.values())).run({Value("data"): x["data"]})
        for name, value in net.values.items():
            torch.testing.assert_close(net(x, [name])[name], everything[value], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (13, 30), (32, 19), (27, 21), (8, 10)])
def test_a_wide_pad_is_thinned_at_any_size(size):
    n = start()
    x = n.data
    for block in range(4):
        for index in range(2):
            x = L.ReLU(conv(x, 4, 3, pad=1 if block or index else 60), in_place=True)
        x = L.Pooling(x, kernel_size=2, stride=2)
    n.out = x
    assert operations(assert_agrees(build(n), size)).count("Widening") == 3


@pytest.mark.parametrize("seed", range(25))
def test_random_padded_nets_agree(seed):
    rng = np.random.default_rng(seed)

    def draw(low, high):
        return int(rng.integers(low, high + 1))

    n = start(channels=draw(1, 3))
    x = conv(n.data, 4, draw(1, 5), pad=draw(30, 60), stride=draw(1, 2))
    for _ in range(3):
        kernel = draw(2, 3)
        x = L.ReLU(conv(x, 4, draw(1, 3), pad=draw(0, 2), dilation=draw(1, 2)), negative_slope=0.1)
        x = L.Pooling(x, kernel_size=kernel, stride=draw(1, 2), pad=draw(0, kernel - 1), pool=1, round_mode=draw(0, 1))
    n.out = x
    assert_agrees(build(n), (draw(1, 30), draw(1, 30)))


@pytest.mark.parametrize("size", [(24, 32), (21, 23), (3, 110), (101, 90)])
@pytest.mark.parametrize("pad", [0, 1, 3])
def test_winograd_agrees(size, pad, monkeypatch):
    monkeypatch.setattr(convolution, "WINOGRAD_CHANNELS", 3)
    n = start(channels=8)
    n.out = conv(conv(n.data, 12, 3, pad=1, bias_term=False), 9, 3, pad=pad, group=3)
    graph = assert_agrees(build(n), size)
    assert [
        node.layer.choice((2, inputs, *size))[0] for node, inputs in zip(graph.nodes[1:], (8, 12), strict=True)
    ] == ["winograd"] * 2


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(7, 1, 0), (3, 2, 1), (1, 1, 0), (1, 2, 0), (2, 3, 1)])
@pytest.mark.parametrize("phase", [schema.TRAIN, schema.TEST])
def test_heavy_weights_run_as_one_product(kernel, stride, pad, phase, monkeypatch):
    monkeypatch.setattr(convolution, "HEAVY_WEIGHTS", {True: 0, False: 0})
    n = start(channels=5)
    n.out = L.ReLU(conv(n.data, 200, kernel, stride=stride, pad=pad))
    assert assert_agrees(build(n, phase), (9, 10)).nodes[-1].layer.choice((2, 5, 9, 10))[0] == "unfolded"


@pytest.mark.parametrize(("batch", "axis"), [(1, 1), (9, 1), (3, 2)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_wide_inner_product_agrees(batch, axis, bias, monkeypatch):
    monkeypatch.setattr(wide, "WIDE", 0)
    n = start()
    fillers = {"weight_filler": {"type": "msra"}, "bias_filler": {"type": "gaussian"}}
    n.out = L.ReLU(L.InnerProduct(n.data, num_output=37, axis=axis, bias_term=bias, **fillers))
    assert "WideInnerProduct" in operations(assert_agrees(build(n), (64, 64), batch=batch))


@pytest.mark.parametrize("stack", [(), (5,)])
@pytest.mark.parametrize("sides", [(1, 300, 200), (9, 8, 11), (131, 517, 259)])
@pytest.mark.parametrize("is_ours", [True, False])
def test_products_keep_every_bit_of_float32(stack, sides, is_ours, monkeypatch):
    """Whole numbers of 12 bits, which bfloat16 would round, and whose sums float32 holds exactly."""
    monkeypatch.setattr(process, "is_ours", lambda: is_ours)
    generator, (rows, inner, columns) = torch.Generator().manual_seed(0), sides
    a = torch.randint(-4096, 4096, (*stack, inner, rows), generator=generator).mT
    b = torch.randint(-3, 4, (*stack, inner, columns), generator=generator)
    before = torch.backends.mkldnn.matmul.fp32_precision
    assert torch.equal(product(a.float(), b.float()).long(), a @ b)
    assert torch.equal(product(b.mT.float(), a.mT.float(), onto=(a @ b).mT.float()).long(), 2 * (a @ b).mT)
    assert torch.backends.mkldnn.matmul.fp32_precision == before


@pytest.mark.parametrize(("kernel", "stride", "offset"), [(4, 2, 0), (4, 2, 1), (16, 8, 31), (7, 4, 3), (64, 32, 19)])
@pytest.mark.parametrize("size", [(1, 2), (15, 18), (33, 40)])
def test_upsampling_agrees_at_the_borders(kernel, stride, offset, size):
    n = start()
    x = L.Deconvolution(
        conv(n.data, 4, 1, stride=stride, pad=offset + 1), num_output=4, kernel_size=kernel, stride=stride, param=FROZEN
    )
    n.out = L.Crop(x, n.data, offset=offset)
    assert operations(assert_agrees(build(n), size))[-1] == "Upsampling"


@pytest.mark.parametrize(("axis", "offset"), [(2, [1, 3]), (1, [1, 0, 2]), (-1, [2]), (0, [0])])
def test_a_crop_keeps_its_gradient_channels_last(axis, offset):
    n = start()
    n.out = L.Crop(n.data, conv(n.data, 2, 5, param=FROZEN * 2), axis=axis, offset=offset)
    net = build(n)
    graph = assert_agrees(net, (9, 12), modes=[True])
    x = torch.randn(2, 3, 9, 12).contiguous(memory_format=torch.channels_last).requires_grad_()
    y = graph.run({Value("data"): x})[net.value("out")]
    assert torch.autograd.grad(y, x, torch.ones_like(y))[0].stride() == x.stride()


def test_weights_written_through_numpy_take_effect():
    net, x = build(residual_net(), schema.TEST), {"data": torch.randn(1, 3, 9, 12)}
    arrays = [blob.lend() for blob in net.stored_blobs]
    with torch.no_grad():
        for array in arrays:
            net(x)
            array += 0.25
            expected = net.graph.run({Value("data"): x["data"]})[net.value("out")]
            assert (net(x)["out"] - expected).norm() <= 1e-5 * expected.norm()


def test_in_bfloat16_the_rewrites_follow_float32():
    n = start()
    x = L.Pooling(L.TanH(conv(n.data, 8, 3, pad=20)), pool="AVE", kernel_size=2, stride=2)
    x = conv(L.Scale(L.BatchNorm(conv(x, 16, 1, bias_term=False))), 4, 1)
    n.out = crop(L.Deconvolution(x, num_output=4, kernel_size=4, stride=2, param=FROZEN), n.data)
    net, image = build(n), torch.randn(2, 3, 9, 8, generator=torch.Generator().manual_seed(0))
    expected = results(net, net.graph, image)
    with torch.autocast("cpu"):
        found = results(net, net.plan(net.graph.kept), image)
    assert found[0].dtype == torch.bfloat16
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize(("method", "options"), [("unfolded", {}), ("float32", {"group": 3, "stride": 2})])
def test_in_bfloat16_each_method_has_the_plain_gradient(method, options, monkeypatch):
    monkeypatch.setattr(convolution, "HEAVY_WEIGHTS", {True: 0})
    n = start()
    n.out = conv(n.data, 63, 3, **options)
    net, image = build(n), torch.randn(2, 3, 6, 7, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu"):
        graph = net.plan(net.graph.kept)
        found = results(net, graph, image)
    assert graph.nodes[-1].layer.choice(image.shape)[0] == method
    for ours, theirs in zip(found, results(net, net.graph, image), strict=True):
        assert (ours - theirs).norm() < 0.02 * theirs.norm()
