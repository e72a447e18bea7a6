"""All that we ask of timm. It takes seconds to import, so nothing does that before it needs a model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from recaffe.data.inputs import CHANNELS
from recaffe.errors import NetError, listed


@dataclass(frozen=True)
class Anatomy:
    reductions: list[int]
    """For each block or stage that can give features: how many pixels lie between two of them."""
    channels: list[int]
    fixed_size: int | None
    """The side of the only input that it takes, if it is one of those."""
    has_batch_norm: bool

    @property
    def is_plain(self) -> bool:
        """Whether it keeps one grid of patches throughout, as a vision transformer does."""
        return len(set(self.reductions)) == 1


@cache
def anatomy(name: str) -> Anatomy:
    with torch.device("meta"):
        model = _created(name, features_only=True)
    settings = model.pretrained_cfg
    return Anatomy(
        [stage["reduction"] for stage in model.feature_info.info],
        [stage.get("num_chs_norm", stage["num_chs"]) for stage in model.feature_info.info],
        settings["input_size"][-1] if settings.get("fixed_input_size") else None,
        any(isinstance(module, nn.BatchNorm2d) for module in model.modules()),
    )


def feature_model(
    name: str, features: Sequence[int], size: int = 0, bands: int = CHANNELS, drop_path: float = 0, file: str = ""
) -> Any:
    """A module from RGB to a list of feature maps, with random weights or with those of a safetensors file."""
    known = anatomy(name)
    options: dict[str, Any] = {"in_chans": bands, "drop_path_rate": drop_path or None}
    if known.fixed_size and size and size != known.fixed_size:
        options["img_size"] = size
    if file:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": file, "custom_load": False}}
    if known.is_plain:  # Without their last normalisation, a few of their channels drown the rest.
        model = _created(name, **options)
        model.prune_intermediate_layers(list(features), prune_norm=False)
        model.forward = partial(model.forward_intermediates, indices=list(features), norm=True, intermediates_only=True)
        return model
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # It warns of the classifier that we leave out.
    return _created(name, features_only=True, out_indices=tuple(features), **options)


def stored_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Its weights and statistics by name. The rest are counters, or tables that follow from the architecture."""
    saved, tensors = model.state_dict().keys(), [*model.named_parameters(), *model.named_buffers()]
    return {name: tensor for name, tensor in tensors if name in saved and tensor.is_floating_point()}


def _created(name: str, **options: Any) -> Any:
    import timm

    # timm would fetch, or read from disk, what has a prefix such as `hf-hub:`.
    if ":" in name or not timm.is_model(name):
        nearest = timm.list_models(f"*{name.partition('_')[0][:6]}*")
        hint = f"Some that it has: {listed(nearest)}." if nearest else "timm.list_models() has the names."
        raise NetError(f'has the model "{name}", which timm {timm.__version__} lacks. {hint}')
    try:
        return timm.create_model(name, **options)
    except (RuntimeError, TypeError, AssertionError, IndexError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise NetError(f'cannot have "{name}" as an encoder ({cause}). Choose another of timm\'s models.') from None
