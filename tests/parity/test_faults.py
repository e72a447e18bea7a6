"""Where Caffe is wrong, and we differ on purpose."""

import math

import numpy as np
import pytest
import torch

from recaffe.errors import DataError, FormatError, NetError
from recaffe.formats import schema
from recaffe.layers.fillers import fill
from recaffe.net.graph import Value
from recaffe.net.loading import load_weights
from recaffe.solver.solver import Solver
from tests.parity.building import Case, layer, net, one
from tests.parity.running import build, inputs, set_blobs

pytestmark = pytest.mark.usefixtures("among_case_files")


def test_weights_that_match_no_layer_are_refused(tmp_path):
    build(one("PReLU")).save(tmp_path / "other.caffemodel")
    (tmp_path / "empty.caffemodel").touch()
    target = build(Case(layer("Parameter", "", "w", "shape { dim: 2 }")))
    with pytest.raises(NetError, match="weights for no layer"):
        load_weights(target, tmp_path / "other.caffemodel")
    with pytest.raises(FormatError, match="is empty"):
        load_weights(target, tmp_path / "empty.caffemodel")


@pytest.mark.parametrize("kind", ["Data", "ImageData"])
@pytest.mark.parametrize("field", ["scale: 0.5", "mirror: true", "crop_size: 2", 'mean_file: "mean.binaryproto"'])
def test_transform_fields_among_a_data_layers_options_are_refused(kind, field):
    with pytest.raises(NetError, match=f"has {field.split(':')[0]} in .* Move them to transform_param, or delete"):
        build(Case(layer(kind, "", "data label", f'source: "raw" batch_size: 1 {field}')))


@pytest.mark.parametrize("label", [3, -1, 255, math.nan])
@pytest.mark.parametrize(
    "kind", ["SoftmaxWithLoss", "InfogainLoss", "MultinomialLogisticLoss", "HingeLoss", "Accuracy"]
)
def test_a_label_out_of_range_is_refused(kind, label):
    options = 'source: "matrix.binaryproto"' if kind == "InfogainLoss" else ""
    scorer = build(one(kind, options, tops="loss", positive=(2, 3), label=(2,)))
    with pytest.raises(DataError, match=rf"\({kind}\): found the label .*, and expected 0 to 2"):
        scorer({"label": torch.tensor([1.0, label])})


@pytest.mark.parametrize("fast", [False, True])
def test_dropout_in_place_leaves_the_gradient_of_a_sigmoid_right(fast):
    layers = layer("Sigmoid", "x", "y"), layer("Dropout", "y", "y", more="loss_weight: 1")
    dropping = build(net({"x": (40,)}, *layers, probes=""), fast)
    values = dropping.run()
    dropping.loss(values).backward()
    [x], kept = dropping.layers[0].blobs, values[dropping.value("y")] != 0
    assert 0 < kept.sum() < 40
    torch.testing.assert_close(x.grad, 2 * kept * x.sigmoid() * (1 - x.sigmoid()))


def test_parameter_and_scale_add_up_their_gradients_over_iter_size():
    def after_one_step(iter_size):
        definition = build(one("Scale", "axis: 0 num_axes: -1", x=(2, 3))).definition
        solver = Solver(schema.SolverParameter(net_param=definition, base_lr=1, lr_policy="fixed", iter_size=iter_size))
        set_blobs(solver.net)
        solver.step(1)
        return solver.net.stored_blobs

    torch.testing.assert_close(after_one_step(4), after_one_step(1))


@pytest.mark.parametrize("method", ["MAX", "AVE", "STOCHASTIC"])
def test_an_empty_pooling_window_gives_zero(method):
    pooling = build(one("Pooling", f"pool: {method} kernel_size: 1 stride: 2", positive=(1, 1, 4, 3)))
    x = pooling.layers[0].blobs[0]
    torch.testing.assert_close(pooling(blobs=["y"])["y"][0, 0], torch.cat([x[0, 0, ::2, ::2], torch.zeros(1, 2)]))


def test_accuracy_of_a_batch_that_is_all_ignored_is_zero():
    scorer = build(one("Accuracy", "ignore_label: 255", tops="share shares", x=(2, 3), void=(2,)))
    values = scorer.run(inputs(scorer))
    assert values[Value("share")] == 0
    assert values[Value("shares")].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("size", "tent"), [(2, [1 / 2] * 2), (3, [1 / 2, 1, 1 / 2]), (6, np.array([1, 3, 5, 5, 3, 1]) / 6)]
)
def test_the_bilinear_filler_is_centred(size, tent):
    filled = fill((2, 1, size, size), schema.FillerParameter(type="bilinear"), torch.Generator())
    np.testing.assert_allclose(filled[1, 0], np.outer(tent, tent), rtol=1e-6)
