"""What a caffemodel shows of the Caffe that wrote it. It repeats each layer's options, under that Caffe's numbers."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from recaffe.formats import schema, wire
from recaffe.formats.files import PathLike
from recaffe.formats.kinds import first_bytes, is_hdf5
from recaffe.formats.weights import stored_definition

DERIVING_TYPES = {"AutoCrop", "ImageLabelmapData", "MultiStageMeanfield"}
"""Only forks whose Crop derives its offsets have them."""
_LATER_TYPES = {"Input", "Scale", "Bias", "ELU", "Parameter"}
"""Stock Caffe had them by the time that it had a Crop, or got them later. Those forks had left it before."""
SEGNET_OPTIONS = ("scale_filler", "shift_filler", "bn_mode")
_SEGNET_BN_PARAM = 45


class StoredLayer(NamedTuple):
    name: str
    type: str | None
    """None in the older format, where it is a number."""
    content: memoryview


def crops_were_derived(path: PathLike, names: Collection[str]) -> bool | None:
    """Whether the Crops of these names had derived offsets, and not 0. None if the file does not show it."""
    layers = list(_layers(path))
    if not (crops := [layer for layer in layers if layer.name in names]):
        return None
    types = {layer.type for layer in layers}
    if None in types or types & DERIVING_TYPES:  # Stock Caffe had no Crop in the older format.
        return True
    written = [
        part for crop in crops for part in wire.contents(crop.content, schema.LayerParameter.CROP_PARAM_FIELD_NUMBER)
    ]
    try:
        if written:
            return any(any(schema.CropParameter.FromString(bytes(part)).offset) for part in written)
    except DecodeError:
        return None
    return False if types & _LATER_TYPES else None


def were_folded(path: PathLike) -> dict[str, bool]:
    """For each of SegNet's BN layers, whether it was in INFERENCE mode, and not in LEARN mode."""
    found = {}
    for layer in _layers(path):
        numbers = (_SEGNET_BN_PARAM, schema.LayerParameter.BN_PARAM_FIELD_NUMBER) if layer.type == "BN" else ()
        for part in (part for number in numbers for part in wire.contents(layer.content, number)):
            with suppress(DecodeError):
                options = schema.BNParameter.FromString(bytes(part))
                if any(map(options.HasField, SEGNET_OPTIONS)):
                    found[layer.name] = options.bn_mode == options.INFERENCE
    return found


def _layers(path: PathLike) -> Iterator[StoredLayer]:
    """Of a file that has been read as weights."""
    if not Path(path).is_file():
        return

    def text(layer: memoryview, number: int) -> str:
        return b"".join(wire.contents(layer, number)[-1:]).decode(errors="replace")

    net = stored_definition(path) if is_hdf5(first_bytes(path, "a caffemodel")) else wire.read_message(path)
    new, old = schema.LayerParameter, schema.V1LayerParameter
    for layer in wire.contents(net, schema.NetParameter.LAYER_FIELD_NUMBER):
        yield StoredLayer(text(layer, new.NAME_FIELD_NUMBER), text(layer, new.TYPE_FIELD_NUMBER), layer)
    for layer in wire.contents(net, schema.NetParameter.LAYERS_FIELD_NUMBER):
        yield StoredLayer(text(layer, old.NAME_FIELD_NUMBER), None, layer)
