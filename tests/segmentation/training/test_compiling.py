import json
from dataclasses import replace
from functools import partial

import pytest
import torch

from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.errors import ConfigError
from recaffe.formats import schema
from recaffe.formats.prototxt import read_net
from recaffe.formats.weights import read_weights
from recaffe.net.compiling import Compiled
from recaffe.net.network import Network
from recaffe.segmentation.config import ModelConfig
from tests.segmentation import hub
from tests.segmentation.small import prepared, recipe, trained
from tests.segmentation.training.test_loop import Crash, at, crash, result

WITH_DROPOUT = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 32, 32] } } }
layer { name: "a" type: "Convolution" bottom: "data" top: "a"
        convolution_param { num_output: 4 kernel_size: 3 pad: 1 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "a" top: "a" }
layer { name: "lrn" type: "LRN" bottom: "a" top: "b" lrn_param { local_size: 3 alpha: 1 } }
layer { name: "drop" type: "Dropout" bottom: "b" top: "b" }
layer { name: "sum" type: "Eltwise" bottom: "a" bottom: "b" top: "sum" }
layer { name: "score" type: "Convolution" bottom: "sum" top: "score"
        convolution_param { num_output: 4 kernel_size: 1 weight_filler { type: "xavier" } } }
"""


@pytest.fixture
def prototxt(tmp_path):
    (path := tmp_path / "net.prototxt").write_text(WITH_DROPOUT)
    return path


def test_random_layers_stay_between_the_compiled_parts(prototxt):
    net = Network(read_net(prototxt), schema.TRAIN)
    net.compiles = True
    assert [isinstance(node.layer, Compiled) for node in net.plan(net.graph.kept).nodes] == [False, True, False, True]


def test_a_compiled_training_has_the_plain_ones_numbers_and_resumes_to_the_same_bytes(
    dataset, prototxt, tmp_path, device, monkeypatch
):
    if device.type == "cpu":  # The same trace, without the minute that g++ takes over it.
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    start = prepared(dataset, tmp_path / "start", ModelConfig(architecture="custom", prototxt=str(prototxt)))
    plain = replace(recipe(type="SGD"), device=device.type)
    run = partial(trained, replace(plain, compile=True), dataset, start)
    folders = [trained(plain, dataset, start, tmp_path / "plain"), run(tmp_path / "unbroken")]
    curves = [[row["smoothed_loss"] for row in json.loads((each / "curves.json").read_text())] for each in folders]
    assert curves[1] == pytest.approx(curves[0], rel=1e-4)
    torch.testing.assert_close(*(read_weights(each / "model.caffemodel") for each in folders), rtol=1e-4, atol=1e-5)
    with pytest.raises(Crash):
        run(tmp_path / "broken", at(6, crash))
    assert result(run(tmp_path / "broken")) == result(folders[1])


def test_a_timm_encoder_keeps_its_statistics(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    start, plain = hub.from_folder("test_resnet", tmp_path, dataset)[0], recipe(type="SGD", max_iter=1, snapshot=0)
    folders = [trained(replace(plain, compile=each), dataset, start, tmp_path / str(each)) for each in (False, True)]
    torch.testing.assert_close(*(read_weights(each / "model.caffemodel") for each in folders), rtol=1e-4, atol=1e-5)


def test_a_compiler_that_fails_gives_the_cause_and_the_remedy(dataset, start, tmp_path, monkeypatch):
    def broken(*_):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=broken))
    with pytest.raises(ConfigError, match=r"No working C\+\+ compiler found\). Set compile to false"):
        trained(replace(recipe(), compile=True), dataset, start, tmp_path)


def test_whole_images_are_refused():
    with pytest.raises(ConfigError, match="Each new size of image would be compiled again"):
        replace(recipe(), compile=True, augment=AugmentConfig(crop_size=0))
