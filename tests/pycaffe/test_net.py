import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import recaffe as caffe
from recaffe.errors import ConfigError, DataError, FormatError, NetError
from tests.pycaffe.project import WEIGHTS, write_caffemodel

DEPLOY = """input: "data" input_shape { dim: [2, 1, 2, 3] }
layer { name: "hidden" type: "InnerProduct" bottom: "data" top: "hidden"
        inner_product_param { num_output: 4 weight_filler { type: "gaussian" } } }
layer { name: "new" type: "InnerProduct" bottom: "hidden" top: "new" inner_product_param { num_output: 3 } }"""


@pytest.fixture
def net(workspace):
    Path("deploy.prototxt").write_text(DEPLOY)
    write_caffemodel("start.caffemodel", WEIGHTS)
    return caffe.Net(Path("deploy.prototxt"), caffe.TEST)


def test_importing_recaffe_or_its_schema_loads_no_torch():
    code = (
        "import sys, recaffe.io; from recaffe.proto import caffe_pb2; caffe_pb2.Datum(); exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_resolves():
    assert all(getattr(caffe, name) is not None for name in dir(caffe) if not name.startswith("_"))
    assert {"Python", "Convolution"} <= set(caffe.layer_type_list())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda net: caffe.Net("missing.prototxt", caffe.TEST), FormatError, "missing.prototxt"),
        (lambda net: caffe.Net("deploy.prototxt", "start.caffemodel"), ConfigError, "needs its phase"),
        (lambda net: caffe.Net("deploy.prototxt", 2), ConfigError, "caffe.TRAIN or caffe.TEST"),
        (lambda net: net.copy_from("deploy.prototxt"), FormatError, "not a caffemodel"),
        (lambda net: net.forward(image=np.zeros((2, 1, 2, 3))), NetError, r"inputs are \['data'\]"),
        (lambda net: net.forward(data=np.zeros((3, 1, 2, 3))), NetError, "is 2x1x2x3, but .* 3x1x2x3.*reshape"),
        (lambda net: net.forward(data=np.zeros((2, 2, 3, 1))), NetError, "is 2x1x2x3, but .* 2x2x3x1"),
        (lambda net: net.forward(end="hiden"), NetError, 'Did you mean "hidden"'),
        (lambda net: net.forward(blobs=["neww"]), NetError, 'Did you mean "new"'),
        (lambda net: net.forward_all(data=np.zeros((0, 1, 2, 3))), NetError, "at least 1"),
        (lambda net: net.blobs["data"].reshape(2, -1), NetError, "cannot take the shape"),
        (lambda net: net.blobs["data"].reshape(2**20, 2**20), NetError, "cannot take the shape"),
        (lambda net: net.blobs["data"].reshape(2, 7) or net.forward(), NetError, r'deploy.prototxt:2: layer "hidden"'),
        (lambda net: net.params["new"][0].reshape(4, 3), NetError, "Change the prototxt"),
        (lambda net: net.set_input_arrays(np.zeros(1), np.zeros(1)), NetError, "needs a MemoryData layer"),
        (lambda net: caffe.io.load_image("deploy.prototxt"), FormatError, "not a readable image"),
        (lambda net: caffe.io.Transformer({"x": (1, 3, 2, 2)}).set_mean("x", np.zeros((3, 4, 4))), DataError, "mean"),
        (lambda net: caffe.set_precision("half"), ConfigError, "float32"),
    ],
)
def test_bad_input_raises_our_errors(net, call, error, message):
    with pytest.raises(error, match=message):
        call(net)


def test_partial_weights_are_reported_layer_by_layer(net, capsys):
    net.copy_from("start.caffemodel")
    log = capsys.readouterr().err
    assert "Ignoring source layer score" in log and "No weights for layer new" in log and "hidden" not in log


def test_seed_repeats_a_sequence_of_different_nets(net):
    def weights():
        return caffe.Net("deploy.prototxt", caffe.TEST).params["hidden"][0].data.tolist()

    caffe.set_random_seed(3)
    first, second = weights(), weights()
    caffe.set_random_seed(3)
    assert [weights(), weights()] == [first, second] and first != second


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_gpu_mode_without_a_gpu_says_so_and_uses_the_cpu(net, capsys):
    caffe.set_device(1)
    caffe.set_mode_gpu()
    assert caffe.Net("deploy.prototxt", caffe.TEST).forward()["new"].shape == (2, 3)
    assert capsys.readouterr().err.count("Running on the CPU") == 1


def test_bfloat16_is_on_request_and_still_gives_float32_arrays(net):
    caffe.set_precision("bfloat16")
    coarse, data = caffe.Net("deploy.prototxt", caffe.TEST), np.linspace(0, 1, 12).reshape(2, 1, 2, 3)
    net.copy_from("start.caffemodel")
    coarse.share_with(net)
    exact, rounded = (each.forward(blobs=["hidden"], data=data)["hidden"] for each in (net, coarse))
    assert rounded.dtype == np.float32 and 1e-5 < np.abs(rounded - exact).max() < 0.05


def test_classifier_averages_ten_crops(net):
    classifier = caffe.Classifier("deploy.prototxt", "start.caffemodel", image_dims=(4, 5))
    classifier.params["new"][0].data[...] = np.eye(3, 4)
    images = np.random.default_rng(0).random((2, 4, 5, 1), np.float32)
    mean_crops = caffe.io.oversample(images, (2, 3)).reshape(2, 10, 6).mean(1)
    expected = mean_crops @ WEIGHTS["hidden"][0].T + WEIGHTS["hidden"][1]
    assert classifier.predict(images) == pytest.approx(expected[:, :3], abs=1e-5)


def test_a_deep_copy_has_the_inputs_and_weights_and_shares_neither(workspace):
    n = caffe.NetSpec()
    n.x = caffe.layers.Input(shape={"dim": [1, 3]})
    n.y = caffe.layers.InnerProduct(n.x, num_output=1)
    Path("copied.prototxt").write_text(str(n.to_proto()))
    net = caffe.Net("copied.prototxt", caffe.TEST)
    net.blobs["x"].data[...], net.params["y"][0].data[...] = 2, 1
    net.forward()
    twin = copy.deepcopy(net)
    twin.params["y"][1].data[...] = 10
    assert (twin.forward()["y"].item(), net.forward()["y"].item()) == (16, 6)
