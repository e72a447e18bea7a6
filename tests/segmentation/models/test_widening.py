import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from recaffe.data.inputs import Bands
from recaffe.errors import ConfigError, FormatError, NetError
from recaffe.formats.prototxt import write_prototxt
from recaffe.formats.weights import read_weights
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net.network import outline
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models import architectures
from recaffe.segmentation.models.pretrained import Pretrained
from recaffe.segmentation.models.widening import widen
from recaffe.segmentation.prediction.segmenter import Segmenter
from tests.segmentation import bands
from tests.segmentation.models.test_surgery import caffemodel, outcomes, own_net
from tests.segmentation.small import prepared

RESNET = ModelConfig("resnet18", "resnet18", "hf://owner/name", width=8)
PIXELS = np.random.default_rng(0).integers(256, size=(40, 48, 13), dtype=np.uint8)


def started(folder, count, *model, **changes):
    return prepared(bands.converted(folder / "data", bands.first(count), images=2), folder / "start", *model, **changes)


def stem(folder, channels):
    model = Segmenter.load(folder, device="cpu")
    centred = torch.tensor(channels - np.float32(model.card.mean)).permute(2, 0, 1)[None]
    return model.net.compute({"data": centred}, ["pool1"])["pool1"].detach()


@pytest.fixture
def hub(monkeypatch):
    def weights(address):
        kernels = np.random.default_rng(0).normal(size=(64, 3, 7, 7)).astype(np.float32)
        statistics = [np.zeros(64, np.float32), np.ones(64, np.float32), np.ones(1, np.float32)]
        return Pretrained(
            {"data_scale": [np.full(3, 0.02, np.float32)], "conv1": [kernels], "bn1": statistics}, [110.0] * 3
        )

    monkeypatch.setattr("recaffe.segmentation.models.pretrained.from_hub", weights)


@pytest.mark.parametrize("count", [4, 13])
def test_a_widened_net_at_first_sees_only_the_colours(count, hub, tmp_path, capsys):
    colour, wide = started(tmp_path / "colour", 3, RESNET), started(tmp_path / "wide", count, RESNET)
    torch.testing.assert_close(stem(wide, PIXELS[..., :count]), stem(colour, PIXELS[..., :3]), atol=1e-4, rtol=1e-5)
    assert "2 widened: data_scale, conv1" in capsys.readouterr().out
    dataset_mean = json.loads((tmp_path / "wide/data/mean.json").read_text())["channel_means"]
    assert ModelCard.read(wide).mean == [110] * 3 + dataset_mean[3:]
    assert read_weights(wide / "model.caffemodel")["data_scale"][0] == pytest.approx([0.02] * count)


def test_two_bands_are_seen_as_the_grey_of_their_average(hub, tmp_path):
    colour, pair = started(tmp_path / "colour", 3, RESNET), started(tmp_path / "pair", 2, RESNET)
    grey = PIXELS[..., :2].mean(2, np.float32, keepdims=True).repeat(3, 2)
    torch.testing.assert_close(stem(pair, PIXELS[..., :2]), stem(colour, grey), atol=1e-4, rtol=1e-5)


def test_an_fcns_first_convolution_is_widened_and_keeps_its_biases():
    weights = {"conv1_1": [np.ones((64, 3, 3, 3)), np.ones(64)], "conv1_2": [np.ones((64, 64, 3, 3))]}
    assert widen(weights, outline(architectures.fcn(2, 8, bands=4)), 4) == ["conv1_1"]
    assert [array.shape for array in weights["conv1_1"]] == [(64, 4, 3, 3), (64,)]


def test_a_users_normalisation_of_the_input_is_widened_too(tmp_path):
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 32, 32]})
    n.norm = L.BatchNorm(n.data)
    n.conv1 = L.Convolution(n.norm, num_output=5, kernel_size=1)
    n.score = L.Convolution(n.conv1, num_output=2, kernel_size=1)
    write_prototxt(tmp_path / "net.prototxt", n.to_proto())
    weights = caffemodel(tmp_path / "old.caffemodel", norm=[(3,), (3,), (1,)], conv1=[(5, 3, 1, 1), (5,)])
    start = started(tmp_path, 5, ModelConfig("custom", "custom", weights, prototxt=str(tmp_path / "net.prototxt")))
    assert outcomes(start) == {"norm": "widened", "conv1": "widened", "score": "fresh"}


def test_a_net_for_grey_images_takes_each_band_apart(tmp_path):
    weights = caffemodel(tmp_path / "grey.caffemodel", conv1=[(4, 1, 3, 3), (4,)])
    start = started(tmp_path, 5, own_net(tmp_path, "coarse", channels=1), weights=weights)
    kernels = read_weights(start / "model.caffemodel")["conv1"][0]
    np.testing.assert_allclose(
        kernels, read_weights(weights)["conv1"][0] * np.reshape([1, 1, 1, 0, 0], (5, 1, 1)) / 3, 1e-6
    )


def test_a_band_models_weights_serve_only_as_many_channels(tmp_path):
    first = started(tmp_path / "first", 5, mean=[1, 2, 3, 4, 5])
    weights = str(first / "model.caffemodel")
    second = started(tmp_path / "second", 5, weights=weights)
    assert set(outcomes(second).values()) == {"copied"}
    assert ModelCard.read(second).mean == [1, 2, 3, 4, 5]
    with pytest.raises(
        NetError, match="trained on bands 1, 2, 3, 4, 5 of 5, and the dataset has bands 1, 2, 3, 4 of 4"
    ):
        started(tmp_path / "third", 4, weights=weights)


def test_a_mean_of_another_length_is_refused(dataset, tmp_path):
    with pytest.raises(ConfigError, match=r"model\.mean has 4 values, and the images have 3 channels"):
        prepared(dataset, tmp_path / "start", mean=[1, 2, 3, 4])


def test_only_a_band_models_card_names_bands(start, tmp_path):
    assert json.loads((start / "model.json").read_text()).keys() == {
        "format",
        "mean",
        "classes",
        "palette",
        "size_multiple",
    }
    wide = started(tmp_path, 4)
    assert json.loads((wide / "model.json").read_text())["format"] == 2
    assert ModelCard.read(wide).bands == bands.first(4)


@pytest.mark.parametrize(
    "damage", [{"picked": [4]}, {"picked": [1, 2]}, {"ranges": [[5, 5]]}, {"ranges": []}, {"count": "3"}]
)
def test_a_card_with_impossible_bands_is_refused(damage, start, tmp_path):
    folder = shutil.copytree(start, tmp_path / "model")
    replace(ModelCard.read(start), bands=replace(Bands(3, [2], [[0, 9]], True), **damage)).write(folder)
    with pytest.raises(FormatError, match=r"model\.json needs"):
        ModelCard.read(folder)
