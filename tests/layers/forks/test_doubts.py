"""What only a caffemodel can settle."""

import logging
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import recaffe as caffe
from recaffe.cli.main import main
from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.formats.blobs import to_proto
from recaffe.formats.weights import read_weights
from recaffe.layers.forks.crops import derived_offsets
from recaffe.net.definition import read_definition
from recaffe.net.loading import load_weights
from recaffe.net.network import Network
from recaffe.segmentation.models.custom import custom
from tests.layers.forks.running import net_of, normal

PADDED = """layer { name: "conv" type: "Convolution" bottom: "x" top: "conv"
    convolution_param { num_output: 1 kernel_size: %d pad: %d bias_term: false weight_filler { value: 1 } } }
layer { name: "crop" type: "%s" bottom: "conv" bottom: "x" top: "y" }"""
X = normal(1, 1, 5, 5)


def caffemodel(*layers, old=False):
    conv = {"name": "conv", "blobs": [to_proto(np.ones((1, 1, 1, 1)))]}
    net = (
        schema.NetParameter(layers=[conv, *layers])
        if old
        else schema.NetParameter(layer=[conv | {"type": "Convolution"}, *layers])
    )
    Path("weights.caffemodel").write_bytes(net.SerializeToString())
    return "weights.caffemodel"


def offset_in(net):
    with torch.no_grad():
        y = net({"x": X})["y"]
    return 2 if torch.allclose(y, X) else 0 if torch.allclose(y[..., 2:, 2:], X[..., :3, :3]) else None


CROP = {"name": "crop", "type": "Crop"}


@pytest.mark.parametrize(
    ("layers", "old", "offset"),
    [
        ([CROP, {"name": "data", "type": "ImageLabelmapData"}], False, 2),
        ([{"name": "crop"}], True, 2),
        ([CROP | {"crop_param": {"offset": [2]}}, {"name": "in", "type": "Input"}], False, 2),
        ([CROP, {"name": "in", "type": "Input"}], False, 0),
        ([CROP | {"crop_param": {"axis": 2}}], False, 0),
    ],
)
def test_the_caffemodel_says_whether_offsets_are_derived(layers, old, offset, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("recaffe"), "propagate", True)
    net = net_of(PADDED % (1, 2, "Crop"), x=X.shape)
    sharing = Network(net.definition, sharing=net)
    load_weights(net, caffemodel(*layers, old=old))
    assert offset_in(net) == offset_in(sharing) == offset
    assert ("Crop offsets are derived" in caplog.text) == bool(offset)
    net.save("saved.caffemodel")
    load_weights(again := net_of(PADDED % (1, 2, "Crop"), x=X.shape), "saved.caffemodel")
    assert offset_in(again) == offset


@pytest.mark.parametrize(("layers", "old"), [([CROP, {"name": "data", "type": "Data"}], False), ([], True)])
def test_without_evidence_the_net_is_refused_until_its_prototxt_says(layers, old):
    net = net_of(PADDED % (1, 2, "Crop"), x=X.shape)
    load_weights(net, caffemodel(*layers, old=old))
    with pytest.raises(NetError, match=r"net.prototxt has Crop layers without offsets .crop.*crop_offsets: DERIVED"):
        net({"x": X})
    for word, offset in ("DERIVED", 2), ("ZERO", 0):
        assert offset_in(net_of(f"crop_offsets: {word}\n" + PADDED % (1, 2, "Crop"), x=X.shape)) == offset


def test_geometry_or_the_type_settles_it_without_weights():
    assert offset_in(net_of(PADDED % (1, 2, "AutoCrop"), x=X.shape)) == 2
    half_a_pixel = net_of(PADDED % (2, 1, "Crop"), x=X.shape)
    assert half_a_pixel({"x": X})["y"][0, 0, 0, 0] == X[0, 0, 0, 0]


@pytest.mark.parametrize(
    ("path", "offsets"),
    [("zoo/hed/deploy", [34, 35, 36, 38, 42]), ("nets/unet-cascaded-fcn/step1_deploy", [4, 16, 40, 88])],
)
def test_published_nets_get_their_forks_offsets(path, offsets, corpus):
    assert derived_offsets(read_definition(corpus / f"{path}.prototxt")) == [[each] * 2 for each in offsets]


SEGNET = """layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
    convolution_param { num_output: 2 kernel_size: 1 weight_filler { type: "xavier" } } }
layer { name: "bn" type: "BN" bottom: "conv" top: "conv" bn_param { scale_filler { value: 1 } bn_mode: %s } }
"""


@pytest.fixture
def segnet():
    """Trained, with all its images in one batch."""
    for index, image in enumerate(images := np.random.default_rng(0).integers(256, size=(3, 6, 8, 3), dtype=np.uint8)):
        cv2.imwrite(f"{index}.png", image), cv2.imwrite(f"label{index}.png", image[..., 0] // 128)
    Path("list.txt").write_text("".join(f"{index}.png label{index}.png\n" for index in range(3)))
    source = 'dense_image_data_param { source: "list.txt" batch_size: 3 }'
    Path("train.prototxt").write_text(
        f'layer {{ name: "data" type: "DenseImageData" top: "data" top: "label" {source} }}\n{SEGNET % "LEARN"}'
        'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "conv" bottom: "label" top: "loss" }'
    )
    Path("deploy.prototxt").write_text('input: "data" input_dim: [3, 3, 6, 8]\n' + SEGNET % "INFERENCE")
    Path("solver.prototxt").write_text(
        'net: "train.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 5 snapshot_prefix: "seg"'
    )
    assert main(["train", "-solver", "solver.prototxt"]) == 0
    return images.transpose(0, 3, 1, 2)


def test_training_leaves_weights_that_are_right_in_the_deploy_net(segnet):
    learning = caffe.Net("train.prototxt", caffe.TEST, weights="seg_iter_5.caffemodel")
    deployed = caffe.Net("deploy.prototxt", caffe.TEST, weights="seg_iter_5_deploy.caffemodel")
    np.testing.assert_allclose(deployed.forward(data=segnet)["conv"], learning.forward(["conv"])["conv"], atol=1e-4)
    assert main(["fold_statistics", "train.prototxt", "seg_iter_5.caffemodel", "again.caffemodel"]) == 0
    np.testing.assert_equal(read_weights("again.caffemodel"), read_weights("seg_iter_5_deploy.caffemodel"))


def test_a_snapshot_does_not_run_in_the_deploy_net_until_a_script_has_changed_it(segnet):
    net = caffe.Net("deploy.prototxt", caffe.TEST, weights="seg_iter_5.caffemodel")
    assert net.params["bn"][0].data.shape == (1, 2, 1, 1)
    with pytest.raises(NetError, match=r"seg_iter_5.caffemodel is a training snapshot.*recaffe fold_statistics"):
        net.forward()
    net.params["bn"][0].data[...] = 0
    assert np.ptp(net.forward(data=segnet)["conv"][:, 0]) == 0


def test_enets_published_snapshot_is_known_for_one(corpus):
    folder = corpus / "fork-models/enet-cityscapes-unmerged"
    assert main(["export", str(folder / "deploy.prototxt"), str(folder / "weights.caffemodel"), "--out", "x.onnx"]) == 1
    assert not Path("x.onnx").exists()


def test_a_snapshot_cannot_reach_the_deploy_net_by_another_way(segnet):
    learning = caffe.Net("train.prototxt", caffe.TEST, weights="seg_iter_5.caffemodel")
    learning.save_hdf5("snapshot.h5")
    with pytest.raises(NetError, match="is a training snapshot"):
        caffe.Net("deploy.prototxt", caffe.TEST, weights="snapshot.h5").forward()
    with pytest.raises(NetError, match="is a training snapshot"):
        caffe.Net("deploy.prototxt", caffe.TEST, weights="seg_iter_5.caffemodel").save("again.caffemodel")
    with pytest.raises(NetError, match="shares its weights with one in LEARN mode"):
        caffe.Net("deploy.prototxt", caffe.TEST).share_with(learning)


def test_folded_weights_are_not_folded_or_normalised_again(segnet, capsys):
    assert main(["fold_statistics", "train.prototxt", "seg_iter_5_deploy.caffemodel", "twice.caffemodel"]) == 1
    assert "folded in already" in capsys.readouterr().err
    for weights, normalises in ("seg_iter_5.caffemodel", True), ("seg_iter_5_deploy.caffemodel", False):
        for prototxt in "train.prototxt", "deploy.prototxt":
            assert any(x.type == "BatchNorm" for x in custom(prototxt, 2, weights=weights).layer) == normalises
