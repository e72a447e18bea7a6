"""Caffemodels, binary or HDF5: each layer's arrays, under the layer's name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from recaffe.errors import FormatError, located
from recaffe.formats import hdf5, schema, wire
from recaffe.formats.files import PathLike
from recaffe.formats.kinds import first_bytes, is_hdf5, is_text

Weights = Mapping[str, Sequence[np.ndarray]]

_SLASH = "%2F"
"""Stands for "/" in the name of an HDF5 group. Caffe cannot read such layers back from HDF5 at all."""
_DEFINITION, _OPEN_TYPES = "definition", ("BN", "Crop")
"""The options of these layers say what the weights mean, so HDF5 keeps the net too, where Caffe does not look."""
_DEFINITION_BYTES = 1 << 22
"""Room for all in a file that is not an array."""


def read_weights(path: PathLike, net: schema.NetParameter | None = None) -> dict[str, list[np.ndarray]]:
    """Only the layers that have blobs. HDF5 has a shared blob under its first user only; `net` names the others."""
    start = first_bytes(path, "a caffemodel")
    if is_hdf5(start):
        return _read_hdf5(path, net or schema.NetParameter())
    if is_text(start):
        raise FormatError(f"{path} is text, not a caffemodel. Check the order of the arguments, or get the file again.")
    message = wire.read_message(path)
    try:
        with located(path):
            return {name: list(map(wire.read_array, blobs)) for name, blobs in _stored_layers(message) if blobs}
    except DecodeError:
        raise FormatError(f"{path} is cut short, damaged or not a caffemodel. Get the file again.") from None


def write_weights(path: PathLike, net: schema.NetParameter, weights: Weights, diffs: Weights | None = None) -> None:
    """In HDF5 if the path ends in .h5."""
    if hdf5.is_named_hdf5(path):
        with hdf5.writing(path) as file:
            _write_hdf5(file.create_group("data"), net, weights)
            if diffs:
                _write_hdf5(file.create_group("diff"), net, diffs, shared_once=False)
            if any(layer.type in _OPEN_TYPES for layer in net.layer):
                file[_DEFINITION] = np.frombuffer(
                    schema.NetParameter(layer=map(_bare, net.layer)).SerializeToString(), np.uint8
                )
        return
    pieces: wire.Pieces = [schema.NetParameter(name=net.name).SerializeToString()]
    for layer in net.layer:
        content: wire.Pieces = [_bare(layer).SerializeToString()]
        for index, array in enumerate(weights.get(layer.name, ())):
            blob = wire.array_pieces(array, diffs[layer.name][index] if diffs else None)
            content += wire.nested(layer.BLOBS_FIELD_NUMBER, blob)
        pieces += wire.nested(net.LAYER_FIELD_NUMBER, content)
    wire.write_message(path, pieces)


def _bare(layer: schema.LayerParameter) -> schema.LayerParameter:
    """Without blobs, and under the type that its prototxt has."""
    bare = schema.LayerParameter()
    bare.CopyFrom(layer)
    bare.type = layer.written_type or layer.type
    for field in "blobs", "written_type":
        bare.ClearField(field)
    return bare


def stored_definition(path: PathLike) -> memoryview:
    """Of an HDF5 file, as a serialised net. Caffe's own have none."""
    with hdf5.reading(path, "a caffemodel") as file:
        return memoryview(file[_DEFINITION][()].tobytes() if _DEFINITION in file else b"")


def check_saveable(path: PathLike, values: int) -> None:
    """Refuses, before any work is done, a caffemodel or solverstate of so many values that it could not be written."""
    if not hdf5.is_named_hdf5(path):
        wire.check_size(path, 4 * values + _DEFINITION_BYTES)


def _stored_layers(net: memoryview) -> Iterator[tuple[str, list[memoryview]]]:
    """Each layer's name and blobs, from any of the three generations of the format."""
    for field in wire.fields(net):
        if field.number == schema.NetParameter.NAME_FIELD_NUMBER and field.content is None:
            raise FormatError("this is a solverstate or a mean, not a caffemodel. Give the .caffemodel file.")
        if field.content is None:
            continue
        if field.number == schema.NetParameter.LAYER_FIELD_NUMBER:
            yield _name_and_blobs(field.content, schema.LayerParameter)
        elif field.number == schema.NetParameter.LAYERS_FIELD_NUMBER:
            yield _name_and_blobs(field.content, schema.V1LayerParameter)
            for oldest in wire.contents(field.content, schema.V1LayerParameter.LAYER_FIELD_NUMBER):
                yield _name_and_blobs(oldest, schema.V0LayerParameter)


def _name_and_blobs(layer: memoryview, generation: Any) -> tuple[str, list[memoryview]]:
    name = b"".join(wire.contents(layer, generation.NAME_FIELD_NUMBER)[-1:])
    return name.decode(errors="replace"), wire.contents(layer, generation.BLOBS_FIELD_NUMBER)


def _first_users(net: schema.NetParameter) -> dict[tuple[str, int], tuple[str, int]]:
    """For each later user of a shared blob, as a layer's name and an index, the first."""
    first: dict[str, tuple[str, int]] = {}
    users = {}
    for layer in net.layer:
        for index, param in enumerate(layer.param):
            if param.name in first:
                users[layer.name, index] = first[param.name]
            elif param.name:
                first[param.name] = layer.name, index
    return users


def _read_hdf5(path: PathLike, net: schema.NetParameter) -> dict[str, list[np.ndarray]]:
    arrays: dict[tuple[str, int], np.ndarray] = {}

    def take(name: str, entry: Any) -> None:
        if hasattr(entry, "dtype"):
            layer, _, index = name.rpartition("/")
            arrays[layer.replace(_SLASH, "/"), int(index)] = hdf5.read_floats(entry)

    with hdf5.reading(path, "a caffemodel") as file:
        file["data"].visititems(take)
    shared = {user: arrays[first] for user, first in _first_users(net).items() if first in arrays}
    weights = defaultdict(list)
    for (layer, _), array in sorted((shared | arrays).items(), key=lambda item: item[0]):
        weights[layer].append(array)
    return dict(weights)


def _write_hdf5(root: Any, net: schema.NetParameter, weights: Weights, shared_once: bool = True) -> None:
    first_users = _first_users(net) if shared_once else {}
    for name in dict.fromkeys(layer.name for layer in net.layer if layer.name or layer.name in weights):
        group = root.create_group(name.replace("/", _SLASH))
        for index, array in enumerate(weights.get(name, ())):
            first = first_users.get((name, index))
            if first is None or weights[first[0]][first[1]].shape != array.shape:
                group[str(index)] = np.asarray(array, np.float32)
