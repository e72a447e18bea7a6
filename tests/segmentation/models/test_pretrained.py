"""Hub weights in our nets, against the source networks written out in plain torch."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from omegaconf import OmegaConf
from safetensors.numpy import load_file, save_file
from torch.nn import functional as F

from recaffe.errors import ConfigError, FormatError
from recaffe.formats import schema
from recaffe.net.loading import transplant
from recaffe.net.network import Network
from recaffe.segmentation.models import architectures
from recaffe.segmentation.models.pretrained import from_hub, from_timm

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
VGG_CONVOLUTIONS = [[0, 2], [5, 7], [10, 12, 14], [17, 19, 21], [24, 26, 28]]


def source_resnet(state, x):
    def unit(x, conv, norm, stride=1):
        weight = state[f"{conv}.weight"]
        parts = (state[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *parts)

    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({key[:8] for key in state if key.startswith("layer")}):
        stride, depth = 2 if block[5] > "1" and block[7] == "0" else 1, 3 if f"{block}.conv3.weight" in state else 2
        y = x
        for index in range(1, depth + 1):
            y = unit(y.relu(), f"{block}.conv{index}", f"{block}.bn{index}", stride if index == depth - 1 else 1)
        if f"{block}.downsample.0.weight" in state:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return block, x


def source_vgg(state, x, blocks):
    x = F.pad(x, [99] * 4)
    for block in VGG_CONVOLUTIONS[:blocks]:
        for index in block:
            x = F.conv2d(x, state[f"features.{index}.weight"], state[f"features.{index}.bias"], padding=1).relu()
        x = F.max_pool2d(x, 2)
    if blocks < 5:
        return f"pool{blocks}", x
    for name in "pre_logits.fc1", "pre_logits.fc2":
        x = F.conv2d(x, state[f"{name}.weight"], state[f"{name}.bias"]).relu()
    return "fc7", x


def assert_same_features(tensors, definition, source, size):
    rgb = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0))
    standard = (rgb - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(DEVIATION).view(3, 1, 1)
    blob, expected = source({key: torch.tensor(array) for key, array in tensors.items()}, standard)
    last = max(index for index, layer in enumerate(definition.layer) if blob in layer.top)
    net, ours = Network(schema.NetParameter(layer=definition.layer[: last + 1])), from_timm(tensors, MEAN, DEVIATION)
    assert set(transplant(net, ours.weights)) == {layer.name for layer in net.layers if layer.blobs}
    with torch.no_grad():
        found = net({"data": 255 * rgb.flip(1) - torch.tensor(ours.mean).view(3, 1, 1)})[blob]
    assert found.shape == expected.shape
    assert (found - expected).norm() < 1e-4 * expected.norm()


def drawn(*shape, scale=1.0):
    return (scale * np.random.default_rng(shape).standard_normal(shape)).astype(np.float32)


@pytest.mark.parametrize("size", [(64, 64), (45, 70)])
def test_a_resnet_in_timms_format_keeps_its_features(size):
    definition, tensors = architectures.resnet(2, 18, 8, scale_input=True), {}
    for layer in Network(definition).layers:
        if layer.spec.type == "Convolution" and layer.name.startswith(("conv", "layer")):
            tensors[f"{layer.name}.weight"] = layer.blobs[0].read()
        elif layer.spec.type == "BatchNorm" and layer.name.startswith(("bn", "layer")):
            parts = drawn(4, len(layer.blobs[0]), scale=0.1) + np.float32([[0], [1], [1], [0]])
            names = ("running_mean", "running_var", "weight", "bias")
            tensors |= {f"{layer.name}.{name}": part for name, part in zip(names, parts, strict=True)}
    assert_same_features(tensors, definition, source_resnet, size)


def test_a_vgg_in_timms_format_keeps_its_features():
    tensors = {}
    for index, outputs, inputs in (0, 64, 3), (2, 64, 64), (5, 128, 64), (7, 128, 128):
        tensors |= {
            f"features.{index}.weight": drawn(outputs, inputs, 3, 3, scale=0.1),
            f"features.{index}.bias": drawn(outputs),
        }
    assert_same_features(
        tensors, architectures.fcn(2, 32, scale_input=True), lambda *given: source_vgg(*given, 2), (10, 14)
    )


@pytest.mark.parametrize("preset", ["resnet18", "resnet50", "fcn32s"])
def test_the_hubs_own_weights_keep_their_features(preset):
    address = OmegaConf.load(Path(__file__).parents[3] / f"conf/model/{preset}.yaml").weights
    name, revision = address.removeprefix("hf://").split("@")
    path = try_to_load_from_cache(name, "model.safetensors", revision=revision)
    if not isinstance(path, str):
        pytest.skip(f"{name} has not been downloaded")
    if preset == "fcn32s":
        assert_same_features(
            load_file(path), architectures.fcn(2, 32, (), True), lambda *given: source_vgg(*given, 5), (26, 58)
        )
    else:
        assert_same_features(
            load_file(path), architectures.resnet(2, int(preset[6:]), 8, True), source_resnet, (75, 96)
        )


def test_weights_in_the_cache_need_no_connection(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("a connection was asked for")

    revision = "a" * 40
    snapshot = tmp_path / "models--owner--name/snapshots" / revision
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text(json.dumps({"pretrained_cfg": {"mean": MEAN, "std": DEVIATION}}))
    save_file({"conv1.weight": drawn(4, 3, 3, 3)}, snapshot / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("socket.getaddrinfo", refuse)
    monkeypatch.setattr("socket.socket.connect", refuse)
    assert list(from_hub(f"hf://owner/name@{revision}").weights) == ["data_scale", "conv1"]


def test_weights_that_cannot_be_fetched_say_what_to_do(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("no connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(FormatError, match=r"no connection\n.*model\.weights"):
        from_hub("hf://timm/resnet18.a1_in1k@0")
    with pytest.raises(ConfigError, match="OWNER/NAME"):
        from_hub("hf://resnet18")
