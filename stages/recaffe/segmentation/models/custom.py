"""Fitting a user's own net to the pipeline: from `data` with the dataset's channels to `score` at the input's size."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from recaffe.data.inputs import CHANNELS
from recaffe.errors import FormatError, NetError, shape_text
from recaffe.formats import schema
from recaffe.formats.blobs import read_blob
from recaffe.formats.files import PathLike
from recaffe.formats.prototxt import leading_to, parse_param_str
from recaffe.layers.forks.pair_data import PairFeeding
from recaffe.layers.image_data import ImageFeeding
from recaffe.layers.layer import Shape, place_of
from recaffe.layers.registry import traits
from recaffe.net.definition import check_deployable, for_state, net_state, read_definition
from recaffe.net.network import outline
from recaffe.segmentation.models.fork_training import make_deployable
from recaffe.segmentation.models.parts import FROZEN, INPUT_SCALE
from recaffe.segmentation.models.probing import LARGEST_MULTIPLE, SIDE, heads, size_multiple
from recaffe.segmentation.models.sizing import free_interpolation, free_unpooling, has_fixed_sizes, padding_and_zoom

Layers = list[schema.LayerParameter]


def custom(
    path: PathLike, classes: int, scale_input: bool = False, bands: int = CHANNELS, weights: str | None = None
) -> schema.NetParameter:
    """The body of a deploy or training net, with heads for these classes. `weights` may show which fork it is for."""
    given = _training_net(path)
    source, *body = _main_branch(given, path)
    if left_out := [layer.name for layer in given.layer if layer.convolution_param.num_output and layer not in body]:
        print(f"Left out of {path}, as the main scores do not depend on them: {', '.join(left_out)}")
    for layer in body:
        for setting in "include", "exclude", "phase", "loss_weight", "written_type":
            layer.ClearField(setting)
        if traits(layer).keeps_statistics and not layer.batch_norm_param.use_global_stats:
            layer.batch_norm_param.ClearField("use_global_stats")  # So that the phase decides.

    inputs = _input_layers(source, scale_input, bands)
    _rename(body, source.top[0], inputs[-1].top[0])
    net = schema.NetParameter(name=given.name, layer=[*inputs, *body])
    check_deployable(net, path)
    make_deployable(net, path, weights)
    _name_scores(net, body[-1].top[0])
    free_unpooling(net)
    if has_fixed_sizes(net):
        _declare_size(net, _written_size(source, path))
        free_interpolation(net, path)
    _find_a_size(net, path)
    for layer in heads(net, path):
        if traits(layer).is_decision:  # The loss and the prediction decide for themselves.
            layer.type = "Power"  # Whose defaults change nothing.
    _resize_heads(net, classes, path)
    _upsample_scores(net, classes, path)
    if not _keeps_sizes(net, path):
        _pad_and_crop(net, path)
    return net


def named_mean(path: PathLike, locate: Callable[[str], Path] = Path) -> list[float] | None:
    """From the data layer's `transform_param`, or from a `param_str` in the manner of FCN's data layers."""
    source = _main_branch(_training_net(path), path)[0]
    means = list(source.transform_param.mean_value)
    with suppress(NetError, KeyError, TypeError, ValueError):  # Another layer's `param_str` may mean anything.
        means = np.array(parse_param_str(source.python_param.param_str)["mean"], float, ndmin=1).ravel().tolist()
    if file := source.transform_param.mean_file:
        try:
            means = read_blob(locate(file)).mean((-2, -1)).ravel().tolist()
        except FormatError as error:
            raise FormatError(f"{place_of(source, path)} names a mean file. {error} Or set model.mean.") from None
    return means * CHANNELS if len(means) == 1 else means or None


def reads_plain_images(path: PathLike) -> bool:
    """Whether its data layer would name any mean that it took away."""
    return issubclass(traits(_main_branch(_training_net(path), path)[0]), ImageFeeding | PairFeeding)


def _training_net(path: PathLike) -> schema.NetParameter:
    net = read_definition(path)
    return for_state(net, net_state(net, schema.TRAIN), path)


def _main_branch(net: schema.NetParameter, path: PathLike) -> Layers:
    """The layer that supplies the image, and then those that the scores depend on.

    Beside auxiliary scores, the main ones have the heaviest loss, and then the most layers behind them.
    """
    losses = [layer for layer in net.layer if traits(layer).is_loss]
    ends = [(max(loss.loss_weight, default=1), loss.bottom[0]) for loss in losses if loss.bottom]
    ends = ends or [(1, top) for layer in net.layer if not traits(layer).label_bottom for top in layer.top]
    branches = [(weight, leading_to([top], net)) for weight, top in ends]
    _, layers = max(branches, key=lambda branch: (branch[0], len(branch[1])), default=(0, []))
    while layers and traits(layers[-1]).is_decision:
        layers.pop()
    if len(layers) < 2:
        raise NetError(f"{path} has no layers that compute scores. Give a segmentation net's prototxt.")
    read = {bottom for layer in layers for bottom in layer.bottom}
    inputs = [top for layer in layers if not layer.bottom for top in layer.top if top in read]
    if inputs != layers[0].top[:1]:
        raise NetError(f"{path} computes its scores from {', '.join(inputs)}. The pipeline gives it only an image.")
    for layer in layers:
        if traits(layer).takes_one_size:
            raise NetError(f"{place_of(layer, path)} takes one size only. Make it a Convolution of the same name.")
    return layers


def _input_layers(source: schema.LayerParameter, scale_input: bool, bands: int) -> Layers:
    """An Input, and frozen layers for what the data layer did beyond taking a mean away."""
    shape = {"dim": [1, bands, SIDE, SIDE]}
    layers = [schema.LayerParameter(name="data", type="Input", top=["data"], input_param={"shape": [shape]})]

    def add(name: str, kind: str, **options: object) -> None:
        wiring = {"bottom": layers[-1].top, "top": [name]}
        layers.append(schema.LayerParameter(name=name, type=kind, param=[FROZEN], **wiring, **options))

    if scale_input or source.transform_param.scale != 1:
        add(INPUT_SCALE, "Scale", scale_param={"filler": {"value": source.transform_param.scale}})
    declared = source.input_param.shape
    is_grey = source.transform_param.force_gray or (declared and declared[0].dim[1:2] == [1])
    if is_grey and bands == CHANNELS:  # Other bands were picked to be told apart.
        average = {"num_output": 1, "kernel_size": [1], "bias_term": False, "weight_filler": {"value": 1 / CHANNELS}}
        add("data_grey", "Convolution", convolution_param=average)
    return layers


def _written_size(source: schema.LayerParameter, path: PathLike) -> list[int]:
    crop = source.transform_param
    sizes = [list(shape.dim[2:]) for shape in source.input_param.shape[:1]]
    sizes += [[crop.crop_height, crop.crop_width], [crop.crop_size] * 2]
    if not (size := next(filter(all, sizes), None)):
        raise NetError(f"{path} has layers for one size of image, and does not say which. Give its deploy net.")
    return size


def _declare_size(net: schema.NetParameter, size: Sequence[int]) -> None:
    net.layer[0].input_param.shape[0].dim[2:] = size


def _find_a_size(net: schema.NetParameter, path: PathLike) -> None:
    """Declares an input size that the net takes, if the present one is not. An error names the fault at the first."""
    faults = []
    for size in [
        list(net.layer[0].input_param.shape[0].dim[2:]),
        *([SIDE + more] * 2 for more in range(LARGEST_MULTIPLE)),
    ]:
        _declare_size(net, size)
        try:
            outline(net, path)
            return
        except NetError as error:
            faults.append(error)
    raise faults[0]


def _own_scores(net: schema.NetParameter, path: PathLike) -> Shape:
    """At the declared size."""
    built = outline(net, path)
    if len(shape := built.shapes[built.value("score")]) != 4:
        raise NetError(f"{path} ends in {shape_text(shape)}, not in a map of scores for each class.")
    return shape


def _rename(layers: Sequence[schema.LayerParameter], old: str, new: str) -> None:
    for layer in layers:
        for names in layer.bottom, layer.top:
            names[:] = [new if name == old else name for name in names]


def _name_scores(net: schema.NetParameter, blob: str) -> None:
    """Calls that blob `score`, and any other of that name something else."""
    if blob != "score":
        _rename(net.layer, "score", f"score before {blob}")
        _rename(net.layer, blob, "score")


def _resize_heads(net: schema.NetParameter, classes: int, path: PathLike) -> None:
    if _own_scores(net, path)[1] != classes:
        for layer in heads(net, path):
            if layer.HasField("convolution_param"):
                options = layer.convolution_param
                if options.group == options.num_output > 1:
                    options.group = classes
                options.num_output = classes
    if (found := _own_scores(net, path))[1] != classes:
        raise NetError(f"{path} gives scores of {shape_text(found)} for {classes} classes. End it with a Convolution.")


def _upsample_scores(net: schema.NetParameter, classes: int, path: PathLike) -> None:
    """Brings scores that are smaller by a power of two to the input's size."""
    ratio = net.layer[0].input_param.shape[0].dim[-1] / _own_scores(net, path)[-1]
    if ratio > 1 and math.log2(ratio).is_integer():
        factor = int(ratio)
        window = {"kernel_size": [2 * factor], "stride": [factor], "pad": [factor // 2]}
        net.layer.add(
            name="score_upsampling",
            type="Deconvolution",
            bottom=["score"],
            top=["upsampled"],
            param=[FROZEN],
            convolution_param={"num_output": classes, "group": classes, "bias_term": False, **window},
        )
        _name_scores(net, "upsampled")


def _keeps_sizes(net: schema.NetParameter, path: PathLike) -> bool:
    try:
        size_multiple(outline(net, path))
    except NetError:
        return False
    return True


def _pad_and_crop(net: schema.NetParameter, path: PathLike) -> None:
    """For a net whose scores lose a border, as U-Net's do, or that takes sizes such as 8k + 1, as DeepLab does."""
    before, after, zoom = padding_and_zoom(net, path)
    _rename(net.layer[1:], "data", "padded data")
    padding = {"before": before, "after": after}
    net.layer.insert(
        1, schema.LayerParameter(name="data_pad", type="Pad", bottom=["data"], top=["padded data"], pad_param=padding)
    )
    if zoom > 1:
        net.layer.add(
            name="score_zoom", type="Interp", bottom=["score"], top=["zoomed"], interp_param={"zoom_factor": zoom}
        )
        _name_scores(net, "zoomed")
    net.layer.add(name="score_crop", type="Crop", bottom=["score", "data"], top=["cropped"], crop_param={"offset": [0]})
    _name_scores(net, "cropped")
    _declare_size(net, [SIDE, SIDE])
