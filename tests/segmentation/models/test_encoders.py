"""Nets around timm's models, against those models as timm runs them."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from huggingface_hub import try_to_load_from_cache
from torch.nn import functional as F

from recaffe.cli.main import main
from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError, NetError
from recaffe.formats.prototxt import read_net, write_prototxt
from recaffe.formats.weights import read_weights, write_weights
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.evaluation import evaluate
from recaffe.workflow.tracking.pyfunc import write_pyfunc
from tests.segmentation import hub
from tests.segmentation.small import prepared, recipe, trained
from tests.segmentation.training.test_loop import Crash, at, crash, result

FAMILIES = [
    "test_vit",
    "test_convnext",
    "test_efficientnet",
    "test_resnet",
    "test_nfnet",
    "test_mambaout",  # Its features are channels-last.
]
LARGER_FAMILIES = [
    "eva02_tiny_patch14_224",  # With rotary positions, which are no weights.
    "deit_tiny_distilled_patch16_224",
    "swinv2_cr_tiny_224",  # In stages, but of one size.
    "mobilenetv4_conv_small_035",
    "regnetx_002",
    "pvt_v2_b0",
    "mobilevit_xxs",
    "efficientvit_m0",  # It keeps its attention biases between passes, and has no features below stride 16.
]


def encoder_of(net):
    return next(layer for layer in net.layers if layer.spec.type == "Timm")


def assert_timms_features(start, theirs, mean, deviation):
    model = Segmenter.load(start, device="cpu")
    layer = encoder_of(model.net)
    options, side = layer.param, layer.param.tile or 64
    rgb = torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    standard = (rgb - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(deviation).view(3, 1, 1)
    standard = F.interpolate(standard, options.model_size or side, mode="bilinear")
    with torch.no_grad():
        ours = model.net({"data": 255 * rgb.flip(1) - torch.tensor(model.card.mean).view(3, 1, 1)}, layer.spec.top)
        expected = theirs.forward_intermediates(
            standard, list(options.feature), norm=len(set(layer.strides)) == 1, intermediates_only=True
        )
    for found, wanted in zip(ours.values(), expected, strict=True):
        wanted = F.interpolate(wanted, found.shape[2:], mode="bilinear")  # The same, if the tile is its own size.
        assert (found - wanted).norm() < 1e-4 * wanted.norm()


def plan(**solver):
    short = recipe(**{"type": "Muon", "base_lr": 1e-3, "batch_size": 2} | solver)
    return replace(short, augment=replace(short.augment, crop_size=64))


@pytest.mark.parametrize("name", FAMILIES + [pytest.param(name, marks=pytest.mark.slow) for name in LARGER_FAMILIES])
def test_a_family_has_timms_features_learns_and_scores_as_saved(name, dataset, tmp_path):
    start, theirs = hub.from_folder(name, tmp_path, dataset)
    assert_timms_features(start, theirs, hub.MEAN, hub.DEVIATION)
    out = trained(plan(max_iter=2, test_interval=1, snapshot=0, warmup=0), dataset, start, tmp_path)
    before, after = (read_weights(path)["encoder"] for path in (start / "model.caffemodel", last_weights(out)))
    assert sum(not np.array_equal(*pair) for pair in zip(before, after, strict=True)) > len(before) // 4

    shutil.copy(last_weights(out), start / "model.caffemodel")
    loss = evaluate(Segmenter.load(start, device="cpu"), Dataset(dataset).splits["val"]).loss
    assert loss == pytest.approx(json.loads((out / "val.json").read_text())[-1]["loss"], rel=1e-5)


def last_weights(out):
    [path] = out.glob("snapshots/*.caffemodel")
    return path


@pytest.mark.parametrize("preset", ["dinov2", "convnext", "mobilenet"])
def test_a_preset_has_timms_features(preset, dataset, tmp_path):
    import timm

    model = ModelConfig(**yaml.safe_load((Path(__file__).parents[3] / f"conf/model/{preset}.yaml").read_text()))
    repository, revision = model.weights.removeprefix("hf://").split("@")
    if not isinstance(file := try_to_load_from_cache(repository, "model.safetensors", revision=revision), str):
        pytest.skip(f"{repository} is not in the hub's cache")
    options = {"dynamic_img_size": True} if preset == "dinov2" else {}
    name = repository.removeprefix("timm/")
    theirs = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": file}, **options).eval()
    settings = theirs.pretrained_cfg
    assert_timms_features(prepared(dataset, tmp_path / "start", model), theirs, settings["mean"], settings["std"])


@pytest.fixture(scope="module")
def transformer(dataset, tmp_path_factory):
    return hub.from_folder("test_vit", tmp_path_factory.mktemp("vit"), dataset, drop_path=0.5)[0]


@pytest.fixture(scope="module")
def convolutional(dataset, tmp_path_factory):
    return hub.from_folder("test_efficientnet", tmp_path_factory.mktemp("convnet"), dataset, drop_path=0.5)[0]


@pytest.mark.parametrize("kind", ["transformer", "convolutional"])
def test_a_crashed_run_with_dropped_paths_resumes_to_the_same_bytes(kind, request, dataset, device, tmp_path):
    start, settings = request.getfixturevalue(kind), replace(plan(), device=device.type)
    state = torch.get_rng_state()
    unbroken = trained(settings, dataset, start, tmp_path / "unbroken")
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(Crash):
        trained(settings, dataset, start, tmp_path / "broken", at(9, crash))
    assert result(trained(settings, dataset, start, tmp_path / "broken")) == result(unbroken)


def test_a_transformer_learns_in_bfloat16_as_in_float32(transformer, dataset, device, tmp_path):
    losses = []
    for precision in "float32", "bfloat16":
        settings = replace(plan(max_iter=2, snapshot=0), device=device.type, precision=precision)
        out = trained(settings, dataset, transformer, tmp_path / precision)
        losses.append([row["smoothed_loss"] for row in json.loads((out / "curves.json").read_text())])
    np.testing.assert_allclose(*losses, rtol=0.02)


@pytest.mark.pretend
def test_a_transformer_learns_on_its_device_as_on_the_cpu(dataset, device, tmp_path):
    steady = hub.from_folder("test_vit", tmp_path, dataset)[0]  # Each device would drop other paths.
    losses = []
    for kind in {"cpu", device.type}:
        out = trained(replace(plan(max_iter=2, snapshot=0), device=kind), dataset, steady, tmp_path / kind)
        losses.append(json.loads((out / "val.json").read_text())[-1]["loss"])
    assert losses[0] == pytest.approx(losses[-1], rel=1e-3) and losses[0] > 0


def test_only_a_transformers_last_blocks_learn_and_none_by_muon(transformer, dataset, tmp_path):
    out = trained(
        replace(plan(max_iter=1), augment=replace(plan().augment, crop_size=None)), dataset, transformer, tmp_path
    )
    data, *layers = read_net(out / "train.prototxt").layer
    [encoder] = (layer for layer in layers if layer.type == "Timm")
    learning = {entry.name.split(".")[1] for entry in encoder.param if entry.lr_mult and "blocks" in entry.name}
    assert learning == {"2", "3", "4", "5"} and not any(entry.muon for entry in encoder.param)
    assert data.segmentation_data_param.crop_size == encoder.timm_param.tile == 80


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_with_more_bands_it_starts_by_computing_what_it_did_on_the_colours(name, dataset, band_dataset, tmp_path):
    colours, bands = (
        Segmenter.load(hub.from_folder(name, tmp_path / kind, data)[0], device="cpu").net
        for kind, data in {"colours": dataset, "bands": band_dataset}.items()
    )
    x = 50 * torch.randn(1, bands.shapes[bands.value("data")][1], 96, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        found, expected = bands({"data": x}, ["encoder.2"]), colours({"data": x[:, :3]}, ["encoder.2"])
    assert x.shape[1] > 3
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_transformer_exports_for_any_size(transformer, tmp_path, capsys):
    assert main(["export", str(transformer), "--out", str(tmp_path / "model.onnx")]) == 0
    assert "batch x 3 x height x width" in capsys.readouterr().out


def test_the_seed_decides_random_weights(dataset, tmp_path):
    from recaffe.segmentation.models.surgery import prepare_model

    made = []
    for place, seed in enumerate([1, 1, 2]):
        (out := tmp_path / str(place)).mkdir()
        prepare_model(ModelConfig("timm", "timm", encoder="test_vit"), dataset, dataset, out, seed)
        made.append(b"".join(x.tobytes() for x in read_weights(out / "model.caffemodel")["encoder"]))
    assert made[0] == made[1] != made[2]


def test_training_goes_on_from_a_model_folder_without_the_hub(transformer, dataset, tmp_path):
    model = ModelConfig("timm", "timm", weights=str(transformer / "model.caffemodel"), width=16, drop_path=0.5)
    again = prepared(dataset, tmp_path / "start", model)
    np.testing.assert_equal(*(read_weights(folder / "model.caffemodel") for folder in (again, transformer)))
    assert (again / "model.json").read_text() == (transformer / "model.json").read_text()


def test_weights_of_another_kind_are_refused(transformer, start, dataset, tmp_path):
    model = ModelConfig("convnext", "timm", encoder="convnext_tiny", width=16)
    with pytest.raises(ConfigError, match="weights of test_vit, and convnext is built on convnext_tiny"):
        prepared(dataset, tmp_path / "a", model, weights=str(transformer / "model.caffemodel"))
    with pytest.raises(ConfigError, match="not in the folder of a model with one of timm's encoders"):
        prepared(dataset, tmp_path / "b", model, weights=str(start / "model.caffemodel"))
    with pytest.raises(ConfigError, match="has the weights of test_vit, and resnet18"):
        prepared(dataset, tmp_path / "c", ModelConfig("resnet18", "resnet18", str(transformer / "model.caffemodel")))


def edited(folder, out, change):
    net, weights = read_net(folder / "deploy.prototxt"), read_weights(folder / "model.caffemodel")
    change(next(layer for layer in net.layer if layer.type == "Timm"), weights["encoder"])
    shutil.copytree(folder, out)
    write_prototxt(out / "deploy.prototxt", net)
    write_weights(out / "model.caffemodel", net, weights)
    return out


def test_tensors_go_by_their_names_and_not_by_timms_order(transformer, tmp_path):
    other = edited(transformer, tmp_path / "model", lambda layer, arrays: (layer.param.reverse(), arrays.reverse()))
    image = np.random.default_rng(0).integers(256, size=(50, 90, 3), dtype=np.uint8)
    np.testing.assert_array_equal(*(Segmenter.load(each).probabilities(image) for each in (transformer, other)))


@pytest.mark.parametrize("name", ["local-dir:.", "hf-hub:timm/test_vit", "test_vot"])
def test_a_folder_can_name_only_a_model_that_timm_has(name, transformer, tmp_path):
    other = edited(transformer, tmp_path / "model", lambda layer, _: setattr(layer.timm_param, "model", name))
    with pytest.raises(NetError, match=f'deploy.prototxt.*has the model "{name}", which timm .* lacks'):
        Segmenter.load(other)


def test_the_card_and_the_served_model_say_what_it_needs(transformer, tmp_path):
    card = json.loads((transformer / "model.json").read_text())
    assert (card["format"], card["beyond_caffe"]) == (3, ["Resize", "Timm"])
    write_pyfunc(transformer, tmp_path / "served", None, 0, {})
    assert "timm==" in (tmp_path / "served/requirements.txt").read_text()


def test_other_models_do_not_import_timm(model):
    script = f"import sys, recaffe; recaffe.Segmenter.load({str(model)!r}); print('timm' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
