"""`model: custom` on nets with the forks' layers, with fixed sizes, or whose scores lose a border."""

import json
import math

import numpy as np
import onnxruntime
import pytest
import torch

from recaffe.cli.main import main
from recaffe.data.dataset import Dataset
from recaffe.formats.prototxt import read_net
from recaffe.formats.weights import read_weights, write_weights
from recaffe.net.network import Network, outline
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.models.custom import custom
from recaffe.segmentation.models.probing import score_shape, size_multiple
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.evaluation import evaluate
from tests.parity.building import layer
from tests.segmentation.small import prepared, recipe, trained


def conv(bottom, top, options="kernel_size: 3 pad: 1"):
    return layer("Convolution", bottom, top, f"num_output: 4 {options}", name=top)


def given(side):
    return f'input: "raw" input_dim: [1, 3, {side}, {side}]\n' + layer("Power", "raw", "image", "scale: 0.02")


HALVING = "kernel_size: 3 pad: 1 stride: 2"
NETS = {
    "SegNet": given(45)
    + conv("image", "a")
    + layer("BN", "a", "a", "scale_filler { value: 1 }", name="bn")
    + layer("Pooling", "a", "p m", "kernel_size: 2 stride: 2")
    + layer("Dropout", "p", "p", "sample_weights_test: true")
    + layer("Upsample", "p m", "u", "upsample_h: 45 upsample_w: 45")
    + conv("u", "out"),
    "PSPNet": given(41)
    + conv("image", "a", HALVING)
    + layer("BN", "a", "a", "slope_filler { value: 1 }", name="bn")
    + conv("a", "b", HALVING)
    + layer("Pooling", "b", "p", "pool: AVE kernel_size: 6 stride: 6")
    + conv("p", "c", "kernel_size: 1")
    + layer("Interp", "c", "i", "height: 11 width: 11")
    + layer("Concat", "b i", "j")
    + conv("j", "s")
    + layer("Interp", "s", "out", "zoom_factor: 4"),
    "DeepLab": given(33) + conv("image", "a", HALVING) + layer("Pooling", "a", "p", HALVING) + conv("p", "out"),
    "U-Net": given(64) + conv("image", "a", "kernel_size: 5") + conv("a", "out", "kernel_size: 3"),
    "Dilation": given(64)
    + conv("image", "a", "kernel_size: 3 stride: 2")
    + conv("a", "out", "kernel_size: 3 dilation: 4"),
}
OVERHANG = (
    given(64)
    + conv("image", "a", "kernel_size: 3")
    + layer("Pooling", "a", "p", "kernel_size: 2 stride: 2")
    + layer("Deconvolution", "p", "out", "num_output: 4 kernel_size: 4 stride: 2 pad: 1")
)
"""At odd sizes its last window overhangs, so that it seems to lose less on one side than it does."""


@pytest.fixture(params=NETS)
def prototxt(request, tmp_path):
    (path := tmp_path / f"{request.param}.prototxt").write_text(NETS[request.param])
    return path


def test_it_learns_and_its_saved_model_scores_as_training_did(prototxt, dataset, tmp_path):
    start = prepared(dataset, tmp_path / "start", ModelConfig("custom", "custom", prototxt=str(prototxt)))
    plan = recipe(max_iter=60, test_interval=0, snapshot=0)
    plan.loss.dice = plan.loss.class_balance = 0  # So that it lowers the very loss that val reports.
    out = trained(plan, dataset, start, tmp_path)
    model = Segmenter.load(out, device="cpu")
    assert model.card.beyond_caffe and json.loads((out / "val.json").read_text())[0]["loss"] < math.log(5)
    assert evaluate(model, Dataset(dataset).splits["val"]).loss == pytest.approx(
        json.loads((out / "val.json").read_text())[0]["loss"]
    )
    assert model.predict(np.zeros((37, 70, 3), np.uint8)).shape == (37, 70)
    if prototxt.stem in ("SegNet", "PSPNet"):
        assert main(["export", str(out), "--out", str(tmp_path / "model.onnx")]) == 0
        assert [each.name for each in onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()] == ["score"]


@pytest.mark.parametrize("name", ["DeepLab", "U-Net", "Dilation", "Overhang"])
def test_scores_are_centred_on_their_pixels(name, tmp_path):
    (path := tmp_path / "net.prototxt").write_text(
        (NETS | {"Overhang": OVERHANG})[name].replace("pooling_param {", "pooling_param { pool: AVE")
    )
    net = Network(custom(path, 4))
    for blob in net.stored_blobs:
        blob.assign(torch.full(blob.shape, float(blob.ndim > 1)))
    x = torch.zeros(4, 3, 64, 96)
    for phase in range(4):  # One pixel at each place within the coarsest stride.
        x[phase, :, 30 + phase, 46 + phase] = 1
    weights = net({"data": x})["score"][:, 0].detach()
    weights = (weights / weights.sum((1, 2), keepdim=True)).mean(0)
    centre = [float(weights.sum(1 - axis) @ torch.arange(size).float()) for axis, size in enumerate((64, 96))]
    assert centre == pytest.approx([31.5, 47.5], abs=0.01)


@pytest.mark.parametrize(
    ("path", "multiple"),
    [
        ("zoo/enet/deploy", 8),
        ("zoo/segnet-driving/deploy", 32),
        ("zoo/pspnet50-ade20k/deploy", 8),
        ("zoo/deconvnet/deploy", 32),
        ("fork-nets/segnet/segnet_basic_train", 16),
        ("nets/dilation/dilation8_camvid_deploy", 8),
    ],
)
def test_published_nets_take_any_padded_size(path, multiple, corpus):
    net = outline(custom(corpus / f"{path}.prototxt", 5))
    assert size_multiple(net) == multiple and score_shape(net, 288 + multiple) == (1, 5, *[288 + multiple] * 2)


def test_weights_that_have_decayed_to_dust_start_as_zeros(dataset, tmp_path):
    (path := tmp_path / "net.prototxt").write_text(NETS["U-Net"])
    kernels = np.resize(np.float32([1e-40, -1e-20, 1e-6]), (4, 3, 5, 5))
    write_weights(weights := tmp_path / "old.caffemodel", read_net(path), {"a": [kernels, np.zeros(4, np.float32)]})
    start = prepared(dataset, tmp_path / "start", ModelConfig("custom", "custom", str(weights), prototxt=str(path)))
    np.testing.assert_array_equal(
        read_weights(start / "model.caffemodel")["a"][0], np.maximum(kernels, 1e-6) * (kernels > 1e-9)
    )


def test_weights_from_a_data_layer_without_a_mean_keep_none(dataset, tmp_path):
    source = 'layer { name: "in" type: "DenseImageData" top: "raw" top: "label" }\n'
    (path := tmp_path / "net.prototxt").write_text(source + NETS["U-Net"].partition("\n")[2])
    write_weights(weights := tmp_path / "old.caffemodel", read_net(path), {"a": [np.ones((4, 3, 5, 5)), np.zeros(4)]})
    start = prepared(dataset, tmp_path / "start", ModelConfig("custom", "custom", str(weights), prototxt=str(path)))
    assert json.loads((start / "model.json").read_text())["mean"] == [0, 0, 0]
