"""The weights that a model starts from, with the preprocessing that they were trained with."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from recaffe.data.sources.legend import Legend
from recaffe.errors import ConfigError, FormatError
from recaffe.formats.files import read_bytes, read_text
from recaffe.formats.weights import read_weights
from recaffe.segmentation.config import HUB_PREFIX, ModelConfig
from recaffe.segmentation.model_folder import CARD, ModelCard
from recaffe.segmentation.models.architectures import INPUT_SCALE, VGG16

CAFFE_IMAGENET_MEAN = [104.00699, 116.66877, 122.67892]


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


def pretrained(model: ModelConfig) -> Pretrained:
    if not model.weights:
        return Pretrained()
    if model.weights.startswith(HUB_PREFIX):
        return from_hub(model.weights)
    weights, folder = read_weights(model.weights), Path(model.weights).parent
    if (folder / CARD).is_file() and b'"palette"' in read_bytes(folder / CARD):  # Other tools use that name too.
        card = ModelCard.read(folder)
        return Pretrained(weights, card.mean, card, Legend.read(folder, len(card.classes)))
    if INPUT_SCALE in weights and not model.mean:
        raise ConfigError(
            f"{model.weights} came from recaffe, but its {CARD} is not beside it. Put it there, or set model.mean."
        )
    return Pretrained(weights, CAFFE_IMAGENET_MEAN if model.architecture == "fcn" else None)


def from_hub(address: str) -> Pretrained:
    from safetensors.numpy import load_file

    settings = json.loads(read_text(_download(address, "config.json"))).get("pretrained_cfg")
    if not settings:
        raise FormatError(f"{address} is not one of timm's models. Choose a VGG-16, ResNet-18 or ResNet-50 of theirs.")
    weights = _download(address, "model.safetensors")
    commit = Path(weights).parent.name
    source = from_timm(load_file(weights), settings["mean"], settings["std"])
    return source if address.endswith(commit) else replace(source, revision=commit)


def from_timm(tensors: dict[str, np.ndarray], rgb_mean: list[float], rgb_deviation: list[float]) -> Pretrained:
    """Weights for RGB in 0 to 1, standardised, as weights for BGR in 0 to 255, less a mean.

    The deviation gets a frozen layer of its own, because folding it into weights that learn would change their rate.
    """
    names = _vgg_names()
    weights = {INPUT_SCALE: [1 / (255 * np.array(rgb_deviation[::-1], np.float32))]}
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
    return Pretrained(weights, [255 * mean for mean in rgb_mean[::-1]])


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
