import copy

import numpy as np
import pytest
import torch
from google.protobuf import text_format

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.formats.prototxt import read_net
from recaffe.layers.layer import Context
from recaffe.net.loading import load_weights
from recaffe.net.network import Network

INPUT = 'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [2, 3] } } }\n'


def dense(name, bottom="x", outputs=2, extra=""):
    options = f'inner_product_param {{ num_output: {outputs} weight_filler {{ type: "xavier" }} }}'
    return f'layer {{ name: "{name}" type: "InnerProduct" bottom: "{bottom}" top: "{name}" {options} {extra} }}\n'


def build(text, seed=0):
    return Network(text_format.Parse(INPUT + text, schema.NetParameter()), context=Context(seed))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dense("a", bottom="y"), 'reads "y", which no layer before it makes'),
        (dense("x", bottom="x") + dense("b") + dense("b"), "exists already"),
        (dense("a") + dense("a").replace('top: "a"', 'top: "b"'), "name of an earlier layer"),
        (dense("a", extra="param {} param {} param {}"), "3 param entries for 2 blobs"),
        (dense("a", extra="loss_weight: [1, 1]"), "2 values of loss_weight"),
        (dense("a", extra='param { name: "w" }') + dense("b", outputs=3, extra='param { name: "w" }'), "first user"),
        (dense("a", extra="include { phase: TEST } exclude { phase: TRAIN }"), "both include and exclude"),
        (dense("a", outputs=2**31), "a blob holds 0 to"),
    ],
)
def test_a_faulty_definition_is_refused_with_file_line_and_layer(text, message, tmp_path):
    path = tmp_path / "net.prototxt"
    path.write_text(INPUT + text)
    with pytest.raises(NetError, match=rf'net\.prototxt:\d: layer "\w" \(InnerProduct\) .*{message}'):
        Network(read_net(path), context=Context(source=path))


def test_an_input_that_does_not_fit_names_the_layer():
    with pytest.raises(NetError, match=r'^layer "a" \(InnerProduct\) .*2x4'):
        build(dense("a"))({"x": torch.ones(2, 4)})


def test_starting_weights_depend_on_the_seed_and_the_layers_name_alone():
    first = build(dense("a")).weights()["a"][0]
    np.testing.assert_equal(build(dense("b") + dense("a")).weights()["a"][0], first)
    assert (build(dense("a"), seed=1).weights()["a"][0] != first).all()


def test_loading_reports_each_layer_and_after_an_error_changes_nothing(tmp_path):
    path = tmp_path / "w.caffemodel"
    build(dense("a") + dense("b") + dense("gone"), seed=1).save(path)
    report = load_weights(build(dense("a") + dense("new")), path)
    assert (report.copied, report.ignored, report.unfilled) == (["a"], ["b", "gone"], ["new"])

    net = build(dense("a") + dense("b", outputs=5))
    before = net.weights()["a"][0].copy()
    with pytest.raises(NetError, match=r'"b".* needs weights 5x3 and 5, but .*w\.caffemodel has 2x3 and 2'):
        load_weights(net, path)
    np.testing.assert_equal(net.weights()["a"][0], before)


def normalised(options="", phase=schema.TRAIN):
    layers = f"""
        layer {{ name: "in" type: "Input" top: "x" input_param {{ shape {{ dim: [2, 3, 4, 4] }} }} }}
        layer {{ name: "a" type: "Convolution" bottom: "x" top: "a" param {{ lr_mult: 3 }}
            convolution_param {{ num_output: 4 kernel_size: 1 weight_filler {{ type: "xavier" }} }} }}
        layer {{ name: "norm" type: "BatchNorm" bottom: "a" top: "a" {options} }}
        layer {{ name: "drop" type: "Dropout" bottom: "a" top: "a" }}"""
    return Network(text_format.Parse(layers, schema.NetParameter()), phase)


X = {"x": torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0))}


@pytest.mark.parametrize("options", ["", "batch_norm_param { use_global_stats: false }"])
@torch.no_grad()
def test_eval_makes_a_training_net_a_test_net_and_train_undoes_that(options):
    net, tested = normalised(options), normalised(phase=schema.TEST)
    tested.share_with(net)
    count = net.layers[2].blobs[2]
    assert net.training and not tested.training
    for mode, expected in (True, 1), (False, 1), (True, 1.999), (False, 1.999):
        y = net.train(mode)(X)["a"]
        assert count.item() == pytest.approx(expected)
        assert torch.allclose(y, tested(X)["a"]) is not mode


def test_a_layer_of_the_test_phase_stays_in_it():
    net = normalised("phase: TEST").eval().train()
    net(X)
    assert not net.layers[2].blobs[2].any()


@pytest.mark.parametrize("mode", [True, False])
def test_a_deep_copy_after_a_pass_computes_the_same_with_blobs_of_its_own(mode):
    net = normalised()
    net(X)
    with torch.set_grad_enabled(mode):
        net.train(mode)(X)
        twin, first = copy.deepcopy((net, net.stored_blobs[0]))
        assert torch.equal(twin(X)["a"], net(X)["a"])
    assert first is twin.stored_blobs[0] and first.lr_mult == 3
    first.assign(np.zeros(12))
    assert net.stored_blobs[0].all()


@pytest.mark.parametrize("through_data", [True, False])
def test_weights_that_torch_changes_unseen_take_effect(through_data):
    net = normalised()
    net(X)
    with torch.no_grad():
        before = net.eval()(X)["a"]
    if through_data:
        net.stored_blobs[0].data.mul_(2)
    else:
        net(X)["a"].sum().backward()
        torch.optim.Adam(net.stored_blobs[:1], 0.1, fused=True).step()
    expected = net(X)["a"]
    with torch.no_grad():
        torch.testing.assert_close(net(X)["a"], expected)
    assert not torch.allclose(before, expected)
