"""Nets around one of timm's models: which of its features they take, what learns how fast, and the decoder."""

import math
import re
from collections.abc import Sequence

import torch

from recaffe.data.inputs import CHANNELS
from recaffe.formats import schema
from recaffe.layers.spec import NetSpec, Top
from recaffe.layers.spec import layers as L
from recaffe.layers.timm_models import Anatomy, anatomy, feature_model, stored_tensors
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.models.parts import (
    DECODER_RATE,
    image_input,
    normalised,
    resized_sum,
    scores_with_detail,
    skip_decoder,
    unit,
)

ENCODER = "encoder"

PATCH_PIXELS = 8
"""Of our image, in each patch of a plain transformer. It was trained on coarser ones, and so sees ours enlarged.
Half of them are the decoder's stride."""
MOST_PATCHES = 16
"""Along a tile's side. Attention costs the square of their number."""
LEARNING_BLOCKS = 4
"""The last ones of a plain transformer. Small batches damage the others, and their gradients take time."""
TRANSFORMER_RATE, LAYER_NORM_RATE, BATCH_NORM_RATE = 0.03, 0.25, 1
"""Of an encoder's weights, by its kind. At four times its rate, DINOv2 scored worse than if it had stayed frozen."""
STEM_WIDTH = 32


def encoder_options(name: str) -> schema.TimmParameter:
    known = anatomy(name)
    options = schema.TimmParameter(model=name)
    if known.is_plain:
        blocks, patch = len(known.reductions), known.reductions[0]
        options.feature.extend(sorted({max(blocks * quarters // 4 - 1, 0) for quarters in (2, 3, 4)}))
        patches = min((known.fixed_size or MOST_PATCHES * patch) // patch, MOST_PATCHES)
        options.tile, options.model_size = patches * PATCH_PIXELS, patches * patch
    else:
        last_of_each = {reduction: index for index, reduction in enumerate(known.reductions) if reduction > 1}
        options.feature.extend(last_of_each.values())
        if known.fixed_size:
            coarsest = max(last_of_each)
            options.tile, options.model_size = math.ceil(known.fixed_size / coarsest) * coarsest, known.fixed_size
    return options


def encoder_net(
    classes: int, options: schema.TimmParameter, model: ModelConfig, order: Sequence[str] = (), bands: int = CHANNELS
) -> schema.NetParameter:
    """`order` names the encoder's tensors as its starting weights have them."""
    n, known, width = NetSpec(), anatomy(options.model), model.width
    x = image_input(n, bands, options.tile or 256, scale=True)
    settings = {field.name: list(value) if field.is_repeated else value for field, value in options.ListFields()}
    settings["drop_path"] = model.drop_path
    tops = L.Timm(x, ntop=len(options.feature), param=_multipliers(options, order, bool(model.weights)), **settings)
    features = list(tops) if len(options.feature) > 1 else [tops]
    for index, top in enumerate(features):
        n[f"{ENCODER}.{index}" if index else ENCODER] = top

    strides = [known.reductions[index] for index in options.feature]
    stem = features.pop(0) if strides[0] == 2 and features[1:] else _halving(n, "stem2", x, STEM_WIDTH)
    if known.is_plain:
        decoded = _patch_decoder(n, features, _fine_features(n, stem, width), width)
    else:
        fine = [_fine_features(n, stem, width)] if 4 not in strides else []
        decoded = skip_decoder(n, [*fine, *features], width, DECODER_RATE, resized_sum)
    n.score = L.Resize(scores_with_detail(n, decoded, stem, classes, resized_sum), n.data)
    return n.to_proto()


def _multipliers(options: schema.TimmParameter, order: Sequence[str], is_pretrained: bool) -> list[dict[str, object]]:
    with torch.device("meta"):
        tensors = stored_tensors(feature_model(options.model, options.feature, options.model_size))
    entries = []
    for name in order or tensors:
        entry: dict[str, object] = {"name": name, "lr_mult": 0}
        if name in tensors and tensors[name].requires_grad:
            entry["lr_mult"] = _rate(name, anatomy(options.model)) if is_pretrained else 1
            entry |= {"decay_mult": 0} if tensors[name].ndim < 2 else {}
        entries.append(entry)
    return entries


def _rate(name: str, known: Anatomy) -> float:
    if not known.is_plain:
        return BATCH_NORM_RATE if known.has_batch_norm else LAYER_NORM_RATE
    if block := re.search(r"blocks\.(\d+)\.", name):
        return TRANSFORMER_RATE * (int(block[1]) >= len(known.reductions) - LEARNING_BLOCKS)
    return TRANSFORMER_RATE * name.startswith("norm.")


def _halving(n: NetSpec, name: str, x: Top, channels: int) -> Top:
    """The kernel is even, so that each new pixel covers the same area as four old ones."""
    return unit(n, name, f"{name}_bn", x, channels, kernel=4, stride=2, rate=DECODER_RATE)


def _fine_features(n: NetSpec, stem: Top, width: int) -> Top:
    """At stride 4, for an encoder that has none there."""
    x = _halving(n, "stem4", stem, width)
    return unit(n, "stem4.mix", "stem4.mix_bn", x, width, kernel=3, rate=DECODER_RATE)


def _patch_decoder(n: NetSpec, features: list[Top], fine: Top, width: int) -> Top:
    """A patch's features also tell what lies in each of its quarters."""
    n["decoder.patches"] = patches = L.Concat(*features)
    whole = unit(n, "decoder.top", "decoder.top_bn", patches, width, kernel=1, rate=DECODER_RATE)
    window = {"kernel_size": 2, "stride": 2, "bias_term": False, "param": {"lr_mult": DECODER_RATE}}
    filler = {"type": "gaussian", "std": 0.02}
    n["decoder.quarters"] = quarters = L.Deconvolution(patches, num_output=width, weight_filler=filler, **window)
    n["decoder4.fine"] = fine = L.Eltwise(normalised(n, "decoder.quarters_bn", quarters, DECODER_RATE), fine)
    x = resized_sum(n, "decoder4", whole, fine, width)
    return unit(n, "decoder4.mix", "decoder4.mix_bn", x, width, kernel=3, rate=DECODER_RATE)
