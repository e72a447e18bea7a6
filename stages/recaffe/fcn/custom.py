"""Fitting a user's own net to the pipeline: from `data` of three channels to `score` at the input's size."""

import ast
import math
from collections.abc import Iterator
from contextlib import suppress

import torch

from recaffe.errors import NetError
from recaffe.fcn.architectures import FROZEN, INPUT_SCALE
from recaffe.formats import schema
from recaffe.formats.blobs import read_blob
from recaffe.formats.files import PathLike
from recaffe.formats.prototxt import read_net
from recaffe.layers.layer import Context, Shape, place_of, shape_text
from recaffe.layers.registry import LAYER_TYPES
from recaffe.net.definition import for_state, net_state
from recaffe.net.network import Network

SIDE = 512
"""Of the input that the net is written and probed with."""


def custom(path: PathLike, classes: int) -> tuple[schema.NetParameter, list[float] | None]:
    """The body of a deploy or training net, with heads for these classes; and the mean that its data layer names."""
    given = read_net(path, {*LAYER_TYPES, "Python"})
    given = for_state(given, net_state(given, schema.TRAIN), path)
    source, *body = _leading_to(_score_name(given, path), given, path)
    net = schema.NetParameter(name=given.name, layer=[*_input_layers(source, path), *body])
    for layer in net.layer:
        for setting in "include", "exclude", "phase", "loss_weight":
            layer.ClearField(setting)
        if layer.type == "BatchNorm" and not layer.batch_norm_param.use_global_stats:
            layer.batch_norm_param.ClearField("use_global_stats")  # So that the phase decides.
    _rename(net, source.top[0], net.layer[-len(body) - 1].top[0], start=len(net.layer) - len(body))
    _rename(net, net.layer[-1].top[0], "score")
    _resize_heads(net, classes, path)
    _upsample_scores(net, classes, path)
    return net, _mean_of(source)


def heads(net: schema.NetParameter) -> Iterator[schema.LayerParameter]:
    """The layers whose channels are the classes: from `score` back to the layers that first compute scores."""
    shapes = Network(net, context=Context(device=torch.device("meta")), fast=False).shapes
    channels = {value.blob: shape[1:2] for value, shape in shapes.items()}
    scores = {"score"}
    for layer in reversed(net.layer):
        if scores & set(layer.top):
            yield layer
            scores -= set(layer.top)
            passed_on = (
                [] if layer.type == "Convolution" else layer.bottom[:1] if layer.type == "Crop" else layer.bottom
            )
            scores |= {bottom for bottom in passed_on if channels[bottom] == channels["score"]}


def size_multiple(net: schema.NetParameter, path: PathLike | None = None) -> int:
    """The least power of two whose multiples, as heights and widths, all give scores of the input's size."""
    for multiple in 1, 2, 4, 8, 16, 32, 64, 128:
        sides = [SIDE + count * multiple for count in (0, 1, 2, 3)]
        if all(_score_shape(net, side, path)[2:] == (side, side) for side in sides):
            return multiple
    found = shape_text(_score_shape(net, SIDE, path))
    raise NetError(
        f"{path} gives scores of {found} for an image of {SIDE}x{SIDE}. "
        "Pad its convolutions, or crop its scores to `data`."
    )


def _score_shape(net: schema.NetParameter, side: int, path: PathLike | None) -> Shape:
    """Empty if the net does not take that size."""
    network = Network(net, context=Context(device=torch.device("meta"), source=path), fast=False)
    try:
        return network.graph.shapes({network.value("data"): (1, 3, side, side)})[network.value("score")]
    except NetError:
        return ()


def _score_name(net: schema.NetParameter, path: PathLike) -> str:
    """What the last loss reads, or else the last top before any Softmax or ArgMax."""
    losses = [layer for layer in net.layer if layer.type in LAYER_TYPES and LAYER_TYPES[layer.type].is_loss]
    computing = [
        layer
        for layer in net.layer
        if layer.bottom and layer.top and layer.type not in ("Softmax", "ArgMax", "Accuracy")
    ]
    if not computing:
        raise NetError(f"{path} has no layers that compute scores. Give a segmentation net's prototxt.")
    if any("score" in layer.top for layer in computing):
        return "score"
    return losses[-1].bottom[0] if losses else computing[-1].top[0]


def _leading_to(score: str, net: schema.NetParameter, path: PathLike) -> list[schema.LayerParameter]:
    """The layer that supplies the image, and then those that the scores depend on."""
    needed, layers = {score}, list[schema.LayerParameter]()
    for layer in reversed(net.layer):
        if needed & set(layer.top) and (layers or layer.type not in ("Softmax", "ArgMax")):
            layers.insert(0, layer)
            needed |= set(layer.bottom)
    inputs = [top for layer in layers if not layer.bottom for top in layer.top if top in needed]
    if inputs != layers[0].top[:1]:
        raise NetError(
            f"{path} computes its scores from the inputs ({', '.join(inputs)}). The pipeline gives it one image."
        )
    for layer in layers[1:]:
        if layer.type in ("Python", "InnerProduct"):
            raise NetError(
                f"{place_of(layer, path)} cannot be part of a model for images of any size. "
                "Replace it with stock layers: an InnerProduct with a Convolution of the same name."
            )
    return layers


def _input_layers(source: schema.LayerParameter, path: PathLike) -> list[schema.LayerParameter]:
    """An Input, and frozen layers for what the data layer did beyond taking a mean away."""
    layers = [
        schema.LayerParameter(
            name="data", type="Input", top=["data"], input_param={"shape": [{"dim": [1, 3, SIDE, SIDE]}]}
        )
    ]

    def add(name: str, kind: str, **options: object) -> None:
        layers.append(
            schema.LayerParameter(name=name, type=kind, bottom=layers[-1].top, top=[name], param=[FROZEN], **options)
        )

    if source.transform_param.scale != 1:
        add(INPUT_SCALE, "Scale", scale_param={"filler": {"value": source.transform_param.scale}})
    if [shape.dim[1:2] for shape in source.input_param.shape[:1]] == [[1]]:
        average = {"num_output": 1, "kernel_size": [1], "bias_term": False, "weight_filler": {"value": 1 / 3}}
        add("data_grey", "Convolution", convolution_param=average)
    return layers


def _mean_of(source: schema.LayerParameter) -> list[float] | None:
    """From `transform_param`, or from a `param_str` in the manner of FCN's data layers."""
    with suppress(ValueError, SyntaxError, TypeError, KeyError):
        blue, green, red = map(float, ast.literal_eval(source.python_param.param_str)["mean"])
        return [blue, green, red]
    transform = source.transform_param
    means = (
        read_blob(transform.mean_file).mean((0, -2, -1)).tolist() if transform.mean_file else list(transform.mean_value)
    )
    return means * 3 if len(means) == 1 else means or None


def _rename(net: schema.NetParameter, old: str, new: str, start: int = 0) -> None:
    for layer in net.layer[start:]:
        for names in layer.bottom, layer.top:
            names[:] = [new if name == old else name for name in names]


def _resize_heads(net: schema.NetParameter, classes: int, path: PathLike) -> None:
    if _score_shape(net, SIDE, path)[1] != classes:
        for layer in list(heads(net)):
            if layer.HasField("convolution_param"):
                options = layer.convolution_param
                if options.group == options.num_output > 1:
                    options.group = classes
                options.num_output = classes
    if (found := _score_shape(net, SIDE, path)[1]) != classes:
        raise NetError(f"{path} scores {found} classes, and the dataset has {classes}. End it with a Convolution.")


def _upsample_scores(net: schema.NetParameter, classes: int, path: PathLike) -> None:
    """Brings scores that are smaller by a whole, even factor to the input's size."""
    factor = SIDE / _score_shape(net, SIDE, path)[-1]
    if factor > 1 and math.log2(factor).is_integer():
        _rename(net, "score", "coarse_score")
        window = {"kernel_size": [2 * int(factor)], "stride": [int(factor)], "pad": [int(factor) // 2]}
        options = {"num_output": classes, "group": classes, "bias_term": False, **window}
        net.layer.add(
            name="score_upsampling",
            type="Deconvolution",
            bottom=["coarse_score"],
            top=["score"],
            param=[FROZEN],
            convolution_param=options,
        )
