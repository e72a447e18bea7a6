"""From a fork's definition to ours: layers of one name are told apart, and what a stock layer can do becomes that."""

import logging
from importlib.util import find_spec

import yaml

from recaffe.errors import NetError, RecaffeError
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.origins import DERIVING_TYPES
from recaffe.formats.prototxt import parse_param_str
from recaffe.layers.forks.crops import derived_offsets, is_bare, write_offsets
from recaffe.layers.layer import place_of

LOWERED_TYPES = ("AutoCrop", "DepthwiseConvolution")
"""They have no class of their own."""


def lowered(definition: schema.NetParameter, source: PathLike | None = None) -> schema.NetParameter:
    """Changes the message and returns it. A layer that gets another type keeps its own as `written_type`."""
    types = {layer.type for layer in definition.layer}
    if not definition.HasField("crop_offsets") and types & DERIVING_TYPES:
        definition.crop_offsets = schema.NetParameter.DERIVED
    if definition.HasField("crop_offsets"):
        settle_crops(definition, definition.crop_offsets == schema.NetParameter.DERIVED, source)
    for layer in definition.layer:
        try:
            kind = _lowered_type(layer, types)
        except RecaffeError as error:
            raise NetError(f"{place_of(layer, source)} {error}") from None
        if kind and kind != layer.type:
            layer.written_type, layer.type = layer.type, kind
    return definition


def settle_crops(definition: schema.NetParameter, derive: bool, source: PathLike | None) -> None:
    """Writes out the offsets of the Crops that have none."""
    offsets = derived_offsets(definition)
    crops = list(filter(is_bare, definition.layer))
    for layer, derived in zip(crops, offsets, strict=True):
        if (found := derived if derive or layer.type == "AutoCrop" else [0]) is None:
            raise NetError(f"{place_of(layer, source)} cannot derive whole offsets for its bottoms. Give a crop_param.")
        write_offsets(layer, found)
    if derive and crops:
        listed = ", ".join(f"{layer.top[0]} {layer.crop_param.offset}" for layer in crops if layer.top)
        logging.getLogger("recaffe").warning(f"Crop offsets are derived, as in the fork that this net is for: {listed}")


def _lowered_type(layer: schema.LayerParameter, types: set[str]) -> str | None:
    match layer.type:
        case "Pooling" if layer.pooling_param.HasField("ceil_mode"):
            options = layer.pooling_param
            options.round_mode = options.CEIL if options.ceil_mode else options.FLOOR
        case "AutoCrop":
            return "Crop"
        case "DepthwiseConvolution":
            return "Convolution"
        case "Upsample" if len(layer.bottom) == 1:
            return "RepeatPixels"
        case "BatchNorm" if _is_nvcaffes(layer):
            return "NVBatchNorm"
        case "Dropout" if layer.dropout_param.sample_weights_test or not layer.dropout_param.scale_train:
            return "ForkDropout"
        case "SoftmaxWithLoss" if layer.loss_param.weight_by_label_freqs:
            return "WeightedSoftmaxWithLoss"
        case "SoftmaxWithLoss" if layer.loss_param.class_weighting and not layer.loss_param.HasField(
            "weight_by_label_freqs"
        ):
            raise NetError("has class_weighting, which SegNet ignores without weight_by_label_freqs: true. Add that.")
        case "SigmoidCrossEntropyLoss" if "ImageLabelmapData" in types:
            return "BalancedSigmoidCrossEntropyLoss"
        case "Python":
            return _in_place_of_module(layer)
    return None


def _is_nvcaffes(layer: schema.LayerParameter) -> bool:
    options = layer.batch_norm_param
    has_filler = options.HasField("scale_filler") or options.HasField("bias_filler")
    return options.scale_bias or has_filler or len(layer.param) > 3


def _in_place_of_module(layer: schema.LayerParameter) -> str | None:
    """A module of the user's own wins. Only its package is looked for, since finding one inside that would run code."""
    options = layer.python_param
    known = _MODULES.get((options.module, options.layer))
    if not known or find_spec(options.module.partition(".")[0]):
        return None
    try:
        return known(layer)
    except (KeyError, TypeError, ValueError, ZeroDivisionError, AttributeError, yaml.YAMLError):
        raise NetError(f"has the param_str {options.param_str!r:.200}, which {options.layer} cannot take.") from None


def _spatial_dropout(layer: schema.LayerParameter) -> str:
    """ENet's. Its own `phase` decides, and in TEST it is not the identity."""
    settings = parse_param_str(layer.python_param.param_str)
    if settings["phase"] != "TRAIN":
        layer.power_param.scale = 1 / (1 - float(settings["p"]))
        return "Power"
    options = {"dropout_ratio": float(settings["p"]), "spatial": True, "sample_weights_test": True}
    layer.dropout_param.MergeFrom(schema.DropoutParameter(**options))
    return "ForkDropout"


def _proposal(layer: schema.LayerParameter) -> str:
    settings = yaml.safe_load(layer.python_param.param_str)
    scales = settings.get("scales", ())
    scales = yaml.safe_load(f"[{scales.strip('()')}]") if isinstance(scales, str) else scales
    layer.region_proposal_param.MergeFrom(
        schema.RegionProposalParameter(feat_stride=settings["feat_stride"], scale=scales)
    )
    return "RegionProposal"


_MODULES = {
    ("spatial_dropout", "SpatialDropoutLayer"): _spatial_dropout,
    ("rpn.proposal_layer", "ProposalLayer"): _proposal,
}


def with_darknet_pooling(definition: schema.NetParameter) -> bool:
    """Changes a net from Darknet's converter, whose Pooling nothing marks but that the stock shapes do not fit."""
    pools = [layer for layer in definition.layer if layer.type == "Pooling"]
    odd = [layer for layer in pools if (layer.pooling_param.kernel_size - layer.pooling_param.stride) % 2]
    if not (odd and any(layer.type in ("RepeatPixels", "Mish") for layer in definition.layer)):
        return False
    for layer in odd:
        layer.written_type, layer.type = layer.type, "DarknetPooling"
    return True
