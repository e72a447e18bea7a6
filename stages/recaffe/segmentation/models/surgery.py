"""The surgery stage: a net for the dataset's classes, with its starting weights."""

import re
from collections.abc import Callable
from pathlib import Path

from recaffe.data.dataset import Dataset
from recaffe.data.inputs import CHANNELS
from recaffe.errors import ConfigError, NetError, listed, located
from recaffe.formats import schema
from recaffe.formats.files import read_json, write_json
from recaffe.layers.blob import without_dust
from recaffe.layers.layer import Context
from recaffe.layers.registry import traits
from recaffe.net.interpolation import check_upsampling, interpolate_empty
from recaffe.net.loading import transplant
from recaffe.net.network import Network
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.model_folder import REPORT, WEIGHTS, ModelCard, write_description
from recaffe.segmentation.models import architectures, custom
from recaffe.segmentation.models.architectures import HUB_SKIP_SCALES, PAPER_SKIP_SCALES
from recaffe.segmentation.models.encoders import encoder_net
from recaffe.segmentation.models.inheritance import fit_heads
from recaffe.segmentation.models.parts import CLASSIFIER_RATE, INPUT_SCALE
from recaffe.segmentation.models.pretrained import Pretrained, pretrained
from recaffe.segmentation.models.probing import beyond_caffe, heads, size_multiple
from recaffe.segmentation.models.widening import widen, wider_values

_ENCODER_LAYER = re.compile(r"layer\d\.\d+\..*|conv\d_\d|features\.\d+")
"""As ResNets and VGGs name them. `tiny` has names of VGG's kind."""


def prepare_model(
    model: ModelConfig, dataset: Path, mean: Path, out: Path, seed: int, locate: Callable[[str], Path] = Path
) -> None:
    """Fills `out` as a model folder, with a report of what became of each layer.

    `locate` finds a file that the user's net names.
    """
    data, source = Dataset(dataset), pretrained(model)
    dataset_mean = read_json(mean / "mean.json")["channel_means"]
    channels = len(dataset_mean)
    _check_bands(model, source, data, channels)
    definition = net_definition(model, source, len(data.classes), channels)
    fit_heads(source, definition, data)
    _settle_fillers(definition, source)
    if model.weights:
        _hasten_fresh_heads(definition, source)

    net = Network(definition, schema.TEST, Context(seed, source=model.prototxt))
    with located(model.weights):
        _check_depth(model, source, net)
        widened = widen(source.weights, net, channels) if channels != CHANNELS else []
        outcomes = transplant(net, source.weights) if source.weights else {}
    outcomes |= dict.fromkeys(widened, "widened")
    outcomes |= dict.fromkeys(interpolate_empty(net), "interpolated")
    check_upsampling(net)
    for blob in net.stored_blobs if model.architecture == "custom" else ():
        blob.assign(without_dust(blob))

    input_mean, origin = _input_mean(model, source, dataset_mean, locate)
    palette = [list(colour) for colour in data.palette]
    card = ModelCard(
        input_mean,
        data.classes,
        palette,
        size_multiple(net),
        bands=data.bands,
        downscale=model.downscale,
        beyond_caffe=beyond_caffe(definition) or None,
    )
    write_description(out, definition, card)
    net.save(out / WEIGHTS)
    _report(net, outcomes, source, out)
    order = (
        f"bands {listed((data.bands.picked[place] for place in data.bands.order), channels)}" if data.bands else "BGR"
    )
    print(f"The input's mean, from {origin}: {', '.join(f'{value:.1f}' for value in input_mean)} ({order})")


def _check_bands(model: ModelConfig, source: Pretrained, data: Dataset, channels: int) -> None:
    if source.card and (bands := source.card.bands) and len(bands.order) != channels:
        found = f"bands {data.bands}" if data.bands else "photographs"
        raise NetError(
            f"{model.weights} was trained on bands {bands}, and the dataset has {found}. "
            "Pick as many with dataset.bands, or start from weights for photographs."
        )


def _input_mean(
    model: ModelConfig, source: Pretrained, dataset_mean: list[float], locate: Callable[[str], Path]
) -> tuple[list[float], str]:
    """And where it comes from. Bands beyond the colours of a given mean have the dataset's."""
    if model.mean:
        mean, origin = model.mean, "model.mean"
    elif source.mean:
        mean, origin = source.mean, "the weights"
    elif model.architecture == "custom" and (named := custom.named_mean(str(model.prototxt), locate)):
        mean, origin = named, "the net's data layer"
    elif model.architecture == "custom" and model.weights and custom.reads_plain_images(str(model.prototxt)):
        mean, origin = [0] * CHANNELS, "the net's data layer, which has none"
    else:
        if model.weights:
            print(f"Nothing says which mean {model.weights} was trained with. If you know it, set model.mean.")
        return dataset_mean, "the dataset"
    if len(mean) == len(dataset_mean):
        return list(mean), origin
    if len(mean) != CHANNELS:
        raise ConfigError(
            f"The mean from {origin} has {len(mean)} values, and the images have {len(dataset_mean)} channels. "
            "Set model.mean to blue, green and red, or to one value for each channel."
        )
    return wider_values(mean, dataset_mean), f"{origin} and the dataset" if dataset_mean[CHANNELS:] else origin


def net_definition(model: ModelConfig, source: Pretrained, classes: int, channels: int) -> schema.NetParameter:
    scale_input = INPUT_SCALE in source.weights
    if model.architecture == "custom":
        return custom.custom(str(model.prototxt), classes, scale_input, channels, model.weights)
    if source.encoder:
        net = encoder_net(classes, source.encoder, model, source.tensors, channels)
    elif model.architecture == "fcn":
        skip_scales = (HUB_SKIP_SCALES if scale_input else PAPER_SKIP_SCALES) if model.at_once else ()
        net = architectures.fcn(classes, model.stride, skip_scales, scale_input, channels)
    elif model.architecture == "tiny":
        net = architectures.tiny(classes, model.width, channels)
    else:
        depth = int(model.architecture.removeprefix("resnet"))
        net = architectures.resnet(classes, depth, model.width, scale_input, channels)
    net.name = model.name
    return net


def _check_depth(model: ModelConfig, source: Pretrained, net: Network) -> None:
    """The first blocks of a deeper encoder fit a shallower one, but compute nothing of use without the rest."""
    names = {layer.name for layer in net.layers}
    surplus = [name for name in source.weights if name not in names and _ENCODER_LAYER.fullmatch(name)]
    if surplus and model.architecture != "custom" and not names.isdisjoint(source.weights):
        raise NetError(
            f"These are the weights of another encoder, with {len(surplus)} layers that {model.name} lacks: "
            f"{listed(surplus)}. Choose the model that they belong to, or other weights."
        )


def _settle_fillers(definition: schema.NetParameter, source: Pretrained) -> None:
    """Spares copied layers their random numbers, and gives fresh ones what deploy nets leave out, so they can learn."""
    may_start_at_zero = {layer.name for layer in heads(definition)}
    may_start_at_zero |= {layer.name for layer in definition.layer if layer.param and not layer.param[0].lr_mult}
    for layer in definition.layer:
        options = layer.convolution_param
        if layer.name in source.weights:
            if options.HasField("weight_filler"):
                options.ClearField("weight_filler")
        elif layer.batch_norm_param.use_global_stats:
            layer.batch_norm_param.ClearField("use_global_stats")
        elif options.num_output and not options.HasField("weight_filler") and layer.name not in may_start_at_zero:
            options.weight_filler.type = "msra"


def _hasten_fresh_heads(definition: schema.NetParameter, source: Pretrained) -> None:
    """Beside weights that have been trained, unless the net gives rates of its own."""
    *later, earliest = heads(definition)
    for layer in earliest, *(layer for layer in later if traits(layer).makes_channels):
        options = layer.convolution_param
        if options.num_output and layer.name not in source.weights and not layer.param:
            layer.param.add(lr_mult=CLASSIFIER_RATE)
            if options.bias_term:
                layer.param.add(lr_mult=CLASSIFIER_RATE, decay_mult=0)


def _report(net: Network, outcomes: dict[str, str], source: Pretrained, out: Path) -> None:
    layers = {
        layer.name: {"outcome": outcomes.get(layer.name, "fresh"), "shapes": [list(blob.shape) for blob in layer.blobs]}
        for layer in net.layers
        if layer.blobs
    }
    unused = sorted(source.weights.keys() - layers.keys())
    revision = {"revision": source.revision} if source.revision else {}
    write_json(out / REPORT, {"layers": layers, "unused": unused, **revision})
    for outcome in "copied", "widened", "reshaped", "interpolated", "fresh":
        if names := [name for name, layer in layers.items() if layer["outcome"] == outcome]:
            print(f"{len(names):4} {outcome}: {listed(names)}")
    if unused:
        print(f"{len(unused):4} of the source's layers unused: {listed(unused)}")
