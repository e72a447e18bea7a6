"""Caffemodels: each layer's arrays, under the layer's name."""

from collections.abc import Mapping, Sequence

import numpy as np
from google.protobuf.message import DecodeError

from recaffe.errors import FormatError, located
from recaffe.formats import schema
from recaffe.formats.blobs import to_array, to_proto
from recaffe.formats.files import PathLike, output_file, read_bytes

Weights = Mapping[str, Sequence[np.ndarray]]


def read_weights(path: PathLike) -> dict[str, list[np.ndarray]]:
    """Only the layers that have blobs."""
    try:
        net = schema.NetParameter.FromString(read_bytes(path))
    except DecodeError:
        raise FormatError(f"{path} is not a whole caffemodel. Get the file again.") from None
    with located(path):
        return {layer.name: [to_array(blob) for blob in layer.blobs] for layer in net.layer if layer.blobs}


def write_weights(path: PathLike, net: schema.NetParameter, weights: Weights, diffs: Weights | None = None) -> None:
    with output_file(path) as partial, partial.open("wb") as file:
        # Messages that follow one another merge, so only one layer is in memory at a time.
        file.write(schema.NetParameter(name=net.name).SerializeToString())
        for layer in net.layer:
            part = schema.NetParameter(layer=[layer])
            del part.layer[0].blobs[:]
            for index, array in enumerate(weights.get(layer.name, ())):
                part.layer[0].blobs.append(to_proto(array, diffs[layer.name][index] if diffs else None))
            file.write(part.SerializeToString())
