import json

import numpy as np
import pytest

from recaffe.errors import FormatError, NetError, TrainingError
from recaffe.formats import schema
from recaffe.formats.prototxt import read_net, write_prototxt
from recaffe.formats.weights import read_weights, write_weights
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net.coordinates import crop
from recaffe.net.network import outline
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models.custom import custom, named_mean
from recaffe.segmentation.models.probing import size_multiple
from recaffe.segmentation.prediction.segmenter import Segmenter
from tests.segmentation.small import prepared, recipe, trained

FROZEN = [{"lr_mult": 0}]


def outcomes(folder):
    return {
        name: layer["outcome"] for name, layer in json.loads((folder / "report.json").read_text())["layers"].items()
    }


def caffemodel(path, **shapes):
    weights = {
        name: [np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 1e3 for shape in blobs]
        for name, blobs in shapes.items()
    }
    write_weights(path, schema.NetParameter(layer=[{"name": name} for name in weights]), weights)
    return str(path)


def own_net(folder, ending="cropped", channels=3):
    """A training net for 21 classes, as people write them."""
    n = NetSpec()
    n.image, n.label = (
        L.Python(module="not_installed", layer="Images", ntop=2)
        if channels == 3
        else L.Input(shape=[{"dim": [1, channels, 64, 64]}] * 2, ntop=2)
    )
    n.conv1 = L.Convolution(
        n.image, num_output=4, kernel_size=3, pad=3 if ending == "cropped" else int(ending != "valid")
    )
    n.pool1 = L.Pooling(L.ReLU(n.conv1, in_place=True), kernel_size=2, stride=2)
    n.fc = L.Convolution(n.pool1, num_output=6, kernel_size=3, pad=1)
    n.head = x = L.Convolution(L.Dropout(n.fc, in_place=True), num_output=21, kernel_size=1)
    if ending != "coarse":
        n.grow = x = L.Deconvolution(
            x, num_output=21, kernel_size=4, stride=2, pad=int(ending != "cropped"), bias_term=False, param=FROZEN
        )
    if ending == "cropped":
        n.result = x = crop(x, n.image)
    n.loss = L.SoftmaxWithLoss(x, n.label)
    write_prototxt(folder / "own.prototxt", n.to_proto())
    return ModelConfig("custom", "custom", prototxt=str(folder / "own.prototxt"))


def test_a_fresh_net_takes_the_datasets_mean_and_classes(dataset, start):
    card = ModelCard.read(start)
    assert card.mean == json.loads((dataset / "mean.json").read_text())["channel_means"]
    assert card.classes[1] == "disc"
    assert (outcomes(start)["conv1"], outcomes(start)["upscore"]) == ("fresh", "interpolated")


def test_weights_keep_the_mean_that_they_were_trained_with(dataset, tmp_path):
    first = prepared(dataset, tmp_path / "first", mean=[1, 2, 3])
    second = prepared(dataset, tmp_path / "second", weights=str(first / "model.caffemodel"))
    assert ModelCard.read(second).mean == [1, 2, 3]
    assert set(outcomes(second).values()) == {"copied"}


def test_heads_for_other_classes_start_afresh_and_an_inner_product_is_reshaped(dataset, tmp_path):
    weights = caffemodel(
        tmp_path / "old.caffemodel", conv1=[(4, 3, 3, 3), (4,)], fc=[(6, 36), (6,)], head=[(21, 6, 1, 1), (21,)]
    )
    folder = prepared(dataset, tmp_path / "start", own_net(tmp_path), weights=weights)
    assert outcomes(folder) == {"conv1": "copied", "fc": "reshaped", "head": "fresh", "grow": "interpolated"}
    np.testing.assert_equal(
        read_weights(folder / "model.caffemodel")["fc"][0].ravel(), read_weights(weights)["fc"][0].ravel()
    )


@pytest.mark.parametrize(("ending", "channels", "multiple"), [("cropped", 3, 1), ("padded", 3, 2), ("coarse", 1, 2)])
def test_a_users_net_trains_and_predicts_at_odd_sizes(ending, channels, multiple, dataset, tmp_path):
    start = prepared(dataset, tmp_path / "start", own_net(tmp_path, ending, channels))
    settings = recipe(max_iter=3)
    settings.augment.crop_size = 47
    model = Segmenter.load(trained(settings, dataset, start, tmp_path), device="cpu")
    assert model.card.size_multiple == multiple
    assert (model.net.inputs, model.net.outputs) == (["data"], ["score"])
    assert model.predict(np.zeros((33, 41, 3), np.uint8)).shape == (33, 41)
    assert model.net.weights()["head"][0].any()


def test_the_references_training_net_serves_as_a_custom_model(corpus):
    path = corpus / "nets/fcn/voc-fcn8s/train.prototxt"
    net = custom(path, classes=5)
    assert named_mean(path) == [104.00699, 116.66877, 122.67892]
    assert [layer.name for layer in net.layer if layer.convolution_param.num_output == 5] == [
        "score_fr",
        "upscore2",
        "score_pool4",
        "upscore_pool4",
        "score_pool3",
        "upscore8",
    ]


def test_the_main_branch_is_kept_whatever_its_names_and_without_its_last_decision(tmp_path):
    n = NetSpec()
    n.data, n.label = L.Data(ntop=2, transform_param={"mean_file": "absent.binaryproto"})
    n.score = L.Convolution(n.data, num_output=1, kernel_size=2, stride=2)
    n.up = L.Deconvolution(n.score, num_output=1, kernel_size=2, stride=2)
    n.probability = L.Sigmoid(n.up)
    n.out = L.Crop(n.probability, n.data)
    n.loss = L.EuclideanLoss(n.out, n.label)
    n.side = L.Convolution(L.ReLU(L.ReLU(L.ReLU(L.ReLU(n.score)))), num_output=1, kernel_size=1)
    n.side_loss = L.SoftmaxWithLoss(n.side, n.label, loss_weight=0.4)
    write_prototxt(tmp_path / "net.prototxt", n.to_proto())
    net = custom(tmp_path / "net.prototxt", classes=3, scale_input=True)
    assert [layer.type for layer in net.layer] == ["Input", "Scale", "Convolution", "Deconvolution", "Power", "Crop"]
    assert outline(net).outputs == ["score"]
    with pytest.raises(FormatError, match=r"absent\.binaryproto.*model\.mean"):
        named_mean(tmp_path / "net.prototxt")


def test_a_net_that_fails_at_only_some_sizes_gets_a_multiple():
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 512, 512]})
    coarse = L.Convolution(n.data, num_output=2, kernel_size=8, stride=8, pad=2)
    n.score = L.Crop(L.Deconvolution(coarse, num_output=2, kernel_size=8, stride=8), n.data)
    assert size_multiple(outline(n.to_proto())) == 4


def test_a_net_whose_scores_lose_a_border_gets_it_as_padding(dataset, tmp_path):
    start = prepared(dataset, tmp_path / "start", own_net(tmp_path, "valid"))
    padding = read_net(start / "deploy.prototxt").layer[1].pad_param
    assert padding.before == 1


@pytest.mark.parametrize(
    ("shapes", "message"),
    [({"other": [(3,)]}, "weights for no layer"), ({"conv1": [(4, 3, 3, 4)]}, r'"conv1".*4x3x3x3.*4x3x3x4')],
)
def test_a_transplant_that_cannot_be_right_is_refused(shapes, message, dataset, tmp_path):
    with pytest.raises(NetError, match=rf"old\.caffemodel.*{message}"):
        prepared(dataset, tmp_path / "start", weights=caffemodel(tmp_path / "old.caffemodel", **shapes))


@pytest.mark.parametrize(
    ("architecture", "shapes"),
    [
        ("resnet18", {"conv1": [(64, 3, 7, 7)], "layer1.2.conv1": [(64, 64, 3, 3)]}),
        ("tiny", {"conv1": [(32, 3, 3, 3)], "conv3_4": [(8, 8, 3, 3)]}),
    ],
)
def test_a_deeper_encoders_weights_are_refused(architecture, shapes, dataset, tmp_path):
    config = ModelConfig(architecture, architecture, caffemodel(tmp_path / "deeper.caffemodel", **shapes))
    with pytest.raises(NetError, match=rf"deeper\.caffemodel.*another encoder.*{list(shapes)[1]}"):
        prepared(dataset, tmp_path / "start", config)


def test_the_sources_own_classifier_is_left_out_and_named(dataset, tmp_path, capsys):
    weights = caffemodel(tmp_path / "imagenet.caffemodel", conv1=[(64, 3, 7, 7)], fc=[(10, 512), (10,)])
    prepared(dataset, tmp_path / "start", ModelConfig("resnet18", "resnet18", weights))
    assert "1 of the source's layers unused: fc" in capsys.readouterr().out


def test_a_frozen_deconvolution_that_cannot_be_filled_is_refused(dataset, tmp_path):
    config = own_net(tmp_path, "padded")
    net = read_net(config.prototxt)
    next(layer for layer in net.layer if layer.name == "head").convolution_param.num_output = 7
    write_prototxt(config.prototxt, net)
    with pytest.raises(TrainingError, match=r'"grow".*frozen and all zeros'):
        prepared(dataset, tmp_path / "start", config)


@pytest.mark.parametrize(
    ("text", "mean"),
    [("{'mean': (1, 2, 3)}", [1, 2, 3]), ("dict(mean=[1, 2, 3])", [1, 2, 3]), ("dict(mean=7)", [7] * 3), ("a b", None)],
)
def test_a_python_data_layers_mean_is_read_as_that_layer_reads_it(text, mean, tmp_path):
    (tmp_path / "net.prototxt").write_text(
        f'layer {{ name: "data" type: "Python" top: "data" python_param {{ param_str: "{text}" }} }}'
        'layer { name: "score" type: "ReLU" bottom: "data" top: "score" }'
    )
    assert named_mean(tmp_path / "net.prototxt") == mean
