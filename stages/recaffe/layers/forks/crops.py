"""Offsets for Crops that have none. Stock Caffe takes 0, and the forks that had a Crop before it work them out."""

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.layers.geometry import UNMOVED, Geometry
from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES

Offsets = list[list[int] | None]
"""For each bare Crop in turn, since HED's all have one name. None where the bottoms cannot be aligned."""


def is_bare(layer: schema.LayerParameter) -> bool:
    return layer.type in ("Crop", "AutoCrop") and not layer.HasField("crop_param") and len(layer.bottom) == 2


def derived_offsets(definition: schema.NetParameter) -> Offsets:
    """Each blob is followed back through its layers' first bottoms, as far as those keep their geometry."""
    if not any(map(is_bare, definition.layer)):
        return []
    offsets: Offsets = []
    places: dict[str, tuple[int, tuple[Geometry, ...]]] = {}
    for position, layer in enumerate(definition.layer):
        bottoms = [places.get(name, (-1, UNMOVED)) for name in layer.bottom]
        if is_bare(layer):
            offsets.append(_aligning(*bottoms))
            made = bottoms[1]
        elif bottoms and (steps := _geometry(layer)):
            made = bottoms[0][0], tuple(old.then(step) for old, step in zip(bottoms[0][1], steps, strict=True))
        else:
            made = position, UNMOVED
        places.update(dict.fromkeys(layer.top, made))
    return offsets


def write_offsets(layer: schema.LayerParameter, offsets: list[int]) -> None:
    layer.crop_param.offset[:] = offsets[:1] if len(set(offsets)) == 1 else offsets


def _geometry(layer: schema.LayerParameter) -> tuple[Geometry, ...] | None:
    try:
        return LAYER_TYPES[layer.type](layer, Context()).geometry()
    except (KeyError, NetError):  # Wiring reports it.
        return None


def _aligning(whole: tuple[int, tuple[Geometry, ...]], part: tuple[int, tuple[Geometry, ...]]) -> list[int] | None:
    axes = [a.inverse().then(b) for a, b in zip(whole[1], part[1], strict=True)]
    fits = whole[0] == part[0] and all(
        axis.stride == 1 and axis.offset >= 0 and axis.offset.is_integer() for axis in axes
    )
    return [int(axis.offset) for axis in axes] if fits else None
