"""Offsets for Crops that have none. Stock Caffe takes 0, and the forks that had a Crop before it work them out."""

from collections.abc import Iterator

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.layers.geometry import UNMOVED, Geometry
from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES

Offsets = list[list[int] | None]
"""For each bare Crop in turn, since HED's all have one name. None where the bottoms cannot be aligned."""


def is_bare(layer: schema.LayerParameter) -> bool:
    return layer.type in ("Crop", "AutoCrop") and not layer.HasField("crop_param") and len(layer.bottom) == 2


Place = tuple[int, tuple[Geometry, ...]]
"""The position of the layer that a blob can be followed back to, and where it lies on that layer's top."""


def derived_offsets(definition: schema.NetParameter) -> Offsets:
    if not any(map(is_bare, definition.layer)):
        return []
    return [_aligning(*bottoms) for layer, bottoms, _ in placed(definition) if is_bare(layer)]


def placed(definition: schema.NetParameter) -> Iterator[tuple[schema.LayerParameter, list[Place], Place]]:
    """Each layer, with its bottoms' places and its tops'. Blobs are followed back through layers' first bottoms."""
    places: dict[str, Place] = {}
    for position, layer in enumerate(definition.layer):
        bottoms = [places.get(name, (-1, UNMOVED)) for name in layer.bottom]
        if is_bare(layer):
            made = bottoms[1]
        elif bottoms and (steps := _geometry(layer)):
            made = bottoms[0][0], tuple(old.then(step) for old, step in zip(bottoms[0][1], steps, strict=True))
        else:
            made = position, UNMOVED
        places.update(dict.fromkeys(layer.top, made))
        yield layer, bottoms, made


def write_offsets(layer: schema.LayerParameter, offsets: list[int]) -> None:
    layer.crop_param.offset[:] = offsets[:1] if len(set(offsets)) == 1 else offsets


def _geometry(layer: schema.LayerParameter) -> tuple[Geometry, ...] | None:
    try:
        return LAYER_TYPES[layer.type](layer, Context()).geometry()
    except (KeyError, NetError):  # Wiring reports it.
        return None


def _aligning(whole: Place, part: Place) -> list[int] | None:
    axes = [a.inverse().then(b) for a, b in zip(whole[1], part[1], strict=True)]
    fits = whole[0] == part[0] and all(
        axis.stride == 1 and axis.offset >= 0 and axis.offset.is_integer() for axis in axes
    )
    return [int(axis.offset) for axis in axes] if fits else None
