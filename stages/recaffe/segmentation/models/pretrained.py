"""The weights that a model starts from, with the preprocessing that they were trained with."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.sources.legend import Legend
from recaffe.errors import ConfigError, FormatError, NetError
from recaffe.formats import schema
from recaffe.formats.files import read_bytes, read_text
from recaffe.formats.prototxt import read_net
from recaffe.formats.weights import read_weights
from recaffe.layers.timm_models import feature_model, stored_tensors
from recaffe.segmentation.config import HUB_PREFIX, ModelConfig
from recaffe.segmentation.model_folder import CARD, DEPLOY, ModelCard
from recaffe.segmentation.models.architectures import VGG16
from recaffe.segmentation.models.encoders import ENCODER, encoder_options
from recaffe.segmentation.models.parts import INPUT_SCALE

CAFFE_IMAGENET_MEAN = [104.00699, 116.66877, 122.67892]
IMAGENET_DEVIATION = [0.229, 0.224, 0.225]


@dataclass
class Pretrained:
    weights: dict[str, list[np.ndarray]] = field(default_factory=dict)
    mean: list[float] | None = None
    """BGR; None if it is not known."""
    card: ModelCard | None = None
    """Of one of our own models."""
    legend: Legend | None = None
    revision: str | None = None
    """The hub's commit, where the address leaves that open."""
    encoder: schema.TimmParameter | None = None
    """For `timm`."""
    tensors: list[str] = field(default_factory=list)
    """The names of that encoder's arrays."""


def pretrained(model: ModelConfig) -> Pretrained:
    is_timm = model.architecture == "timm"
    if not model.weights:
        return without_values(model)
    if model.weights.startswith(HUB_PREFIX):
        source = _hub_encoder(model.weights) if is_timm else from_hub(model.weights)
    else:
        source = _from_file(model.weights, model)
    if is_timm and not source.encoder:
        raise ConfigError(
            f"{model.weights} is not in the folder of a model with one of timm's encoders, which {model.name} needs. "
            f"Choose the model that it was trained as, or give {HUB_PREFIX}timm/NAME."
        )
    if source.encoder and model.architecture != "custom":
        found, wanted = source.encoder.model, model.encoder if is_timm else "Caffe's own layers"
        if wanted and wanted.partition(".")[0] != found.partition(".")[0]:
            raise ConfigError(
                f"{model.weights} has the weights of {found}, and {model.name} is built on {wanted}. "
                "Choose the model timm, which takes any."
            )
    return source


def without_values(model: ModelConfig) -> Pretrained:
    """Enough to build the net, with no download. timm's models are called on the hub as they are in timm."""
    if model.architecture != "timm":
        return Pretrained()
    name = model.encoder or str(model.weights).rpartition("/")[2].partition("@")[0]
    with _naming_encoder():
        return Pretrained(_input_scale(IMAGENET_DEVIATION), encoder=encoder_options(name.partition(".")[0]))


def _from_file(path: str, model: ModelConfig) -> Pretrained:
    weights, folder = read_weights(path), Path(path).parent
    if (folder / CARD).is_file() and b'"palette"' in read_bytes(folder / CARD):  # Other tools use that name too.
        card = ModelCard.read(folder)
        source = Pretrained(weights, card.mean, card, Legend.read(folder, len(card.classes)))
        for layer in read_net(folder / DEPLOY).layer if card.beyond_caffe else ():
            if layer.HasField("timm_param"):
                source.encoder, source.tensors = layer.timm_param, [entry.name for entry in layer.param]
        return source
    if INPUT_SCALE in weights and not model.mean:
        raise ConfigError(
            f"{model.weights} came from recaffe, but its {CARD} is not beside it. Put it there, or set model.mean."
        )
    return Pretrained(weights, CAFFE_IMAGENET_MEAN if model.architecture == "fcn" else None)


def _hub_encoder(address: str) -> Pretrained:
    config, file, revision = _fetch(address)
    with _naming_encoder():
        options = encoder_options(_timm_name(config))
        tensors = stored_tensors(feature_model(options.model, options.feature, options.model_size, file=file))
    settings = config["pretrained_cfg"]
    weights = _input_scale(settings["std"]) | {ENCODER: [x.detach().numpy() for x in tensors.values()]}
    return Pretrained(weights, _mean(settings["mean"]), revision=revision, encoder=options, tensors=list(tensors))


@contextmanager
def _naming_encoder() -> Iterator[None]:
    try:
        yield
    except NetError as error:
        raise ConfigError(f"The net {error}") from None


def _timm_name(config: dict[str, Any]) -> str:
    """With the weights' tag if timm knows it, since that may stand for another size."""
    import timm

    tagged = f"{config['architecture']}.{config['pretrained_cfg'].get('tag')}"
    return tagged if tagged in timm.list_pretrained(f"{config['architecture']}.*") else config["architecture"]


def from_hub(address: str) -> Pretrained:
    from safetensors.numpy import load_file

    config, file, revision = _fetch(address)
    settings = config["pretrained_cfg"]
    return replace(from_timm(load_file(file), settings["mean"], settings["std"]), revision=revision)


def _fetch(address: str) -> tuple[dict[str, Any], str, str | None]:
    """Its config, the path of its weights, and its commit unless the address has that."""
    config = json.loads(read_text(_download(address, "config.json")))
    if not config.get("pretrained_cfg"):
        raise FormatError(f"{address} is not one of timm's models. Choose one from huggingface.co/timm.")
    file = _download(address, "model.safetensors")
    commit = Path(file).parent.name
    return config, file, None if address.endswith(commit) else commit


def _input_scale(rgb_deviation: Sequence[float]) -> dict[str, list[np.ndarray]]:
    """A frozen layer of its own, because folding it into weights that learn would change their rate."""
    return {INPUT_SCALE: [1 / (255 * np.array(rgb_deviation[::-1], np.float32))]}


def _mean(rgb_mean: Sequence[float]) -> list[float]:
    return [255 * mean for mean in rgb_mean[::-1]]


def from_timm(tensors: dict[str, np.ndarray], rgb_mean: list[float], rgb_deviation: list[float]) -> Pretrained:
    """Weights for RGB in 0 to 1, standardised, as weights for BGR in 0 to 255, less a mean."""
    names, weights = _vgg_names(), _input_scale(rgb_deviation)
    for module in dict.fromkeys(key.rpartition(".")[0] for key in tensors):
        arrays = [tensors[key] for key in (f"{module}.weight", f"{module}.bias") if key in tensors]
        if f"{module}.running_mean" in tensors:
            weights[module] = [
                tensors[f"{module}.running_mean"],
                tensors[f"{module}.running_var"],
                np.ones(1, np.float32),
            ]
            weights[f"{module}.scale"] = arrays
        elif arrays:
            weights[names.get(module, module)] = arrays
    for first in weights.keys() & {"conv1", "conv1_1"}:
        weights[first][0] = weights[first][0][:, ::-1]
    return Pretrained(weights, _mean(rgb_mean))


def _vgg_names() -> dict[str, str]:
    """timm numbers VGG's convolutions, ReLUs and pools in one sequence."""
    names, position = {"pre_logits.fc1": "fc6", "pre_logits.fc2": "fc7"}, 0
    for block, (_, depth) in enumerate(VGG16, 1):
        for index in range(1, depth + 1):
            names[f"features.{position}"] = f"conv{block}_{index}"
            position += 2
        position += 1
    return names


def _download(address: str, file: str) -> str:
    """A file of a pinned revision that is in the cache costs no request."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    parts = re.fullmatch(rf"{HUB_PREFIX}([\w.-]+/[\w.-]+)(?:@(\S+))?", address)
    if not parts:
        raise ConfigError(f'model.weights is "{address}". Write it as {HUB_PREFIX}OWNER/NAME@REVISION.')
    try:
        return huggingface_hub.hf_hub_download(parts[1], file, revision=parts[2])
    except Exception as error:  # Its HTTP client's errors have no common base with its own.
        raise FormatError(
            f"Cannot fetch {file} of {address}: {str(error).splitlines()[0]}\n"
            "Check the name and the connection, or set model.weights to a caffemodel, or to null to start afresh."
        ) from None
