"""What `recaffe inspect` prints about Caffe's files."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from recaffe.data.store.audit import text_table
from recaffe.errors import FormatError, listed, located, shape_text
from recaffe.formats import datum, schema
from recaffe.formats.blobs import read_blob
from recaffe.formats.database import open_database
from recaffe.formats.prototxt import read_net
from recaffe.formats.weights import read_weights

if TYPE_CHECKING:
    from recaffe.net.network import Network

_SAMPLED_RECORDS = 1000
_SHOWN = 10
_shape = partial(shape_text, times="×")


def database(path: Path) -> str:
    records = open_database(path)
    lines = [f"{path}: {records.backend.upper()}, {len(records):,} records"]
    if not len(records):
        return lines[0]
    kinds: Counter[str] = Counter()
    labels: Counter[int] = Counter()
    low, high = math.inf, -math.inf
    for index in np.linspace(0, len(records) - 1, min(len(records), _SAMPLED_RECORDS)).round().astype(int):
        with located(records.place(index)):
            message = datum.parse(records[index])
            array = datum.to_array(message)
        kinds[f"{_shape(array.shape)} {'encoded' if message.encoded else array.dtype}"] += 1
        labels[message.label] += 1
        low, high = min(low, array.min()), max(high, array.max())
    first, last = (records.keys[index].decode(errors="replace") for index in (0, -1))
    lines.append(f"Keys: {first} to {last}")
    if len(records) > _SAMPLED_RECORDS:
        lines.append(f"Of {_SAMPLED_RECORDS:,} evenly spaced records:")
    lines += [f"Shapes: {_counted(kinds)}", f"Values: {low:g} to {high:g}", f"Labels: {_counted(labels)}"]
    return "\n".join(lines)


def mean_file(path: Path) -> str:
    mean = read_blob(path)
    channels = mean.reshape(mean.shape[-3] if mean.ndim >= 3 else 1, -1).mean(axis=1, dtype=np.float64)
    return (
        f"{path}: a blob of {_shape(mean.shape)}, from {mean.min():g} to {mean.max():g}\n"
        f"Channel means: {', '.join(f'{value:g}' for value in channels)}"
    )


def caffemodel(path: Path) -> str:
    weights = read_weights(path)
    rows = [["layer", "shape", "values", "mean", "deviation", ""]]
    for name, arrays in weights.items():
        for array in filter(np.size, arrays):
            remark = "not finite" if not np.isfinite(array).all() else "" if array.any() else "all zero"
            rows.append(
                [name, _shape(array.shape), f"{array.size:,}", f"{array.mean():.3g}", f"{array.std():.3g}", remark]
            )
    total = sum(array.size for arrays in weights.values() for array in arrays)
    return f"{path}: {len(weights)} layers with weights, {total:,} parameters\n\n{text_table(rows, left_columns=2)}"


def net(path: Path) -> str:
    """The TEST phase. Nothing is allocated, and no Python layer is imported."""

    import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
    from recaffe.net.definition import known_types
    from recaffe.net.network import outline

    definition = read_net(path, known_types())
    buildable, unknowable = _split_at_python_layers(definition)
    reason = "they are Python layers or follow one, and inspect runs no code"
    if not buildable.layer:
        return _unbuilt_layers(path, unknowable, reason)
    try:
        network = outline(buildable, path)
    except FormatError as error:
        return _unbuilt_layers(path, definition.layer, f"their data cannot be read. {error}")
    built = _built_layers(path, network)
    return f"{built}\n\n{_unbuilt_layers(path, unknowable, reason)}" if unknowable else built


def _split_at_python_layers(definition: schema.NetParameter) -> tuple[schema.NetParameter, list[schema.LayerParameter]]:
    """The net without its Python layers and all that depends on them, and those layers."""
    from recaffe.layers.registry import traits

    buildable = schema.NetParameter(name=definition.name, state=definition.state)
    unknowable, unknown_blobs = [], set[str]()
    for layer in definition.layer:
        if traits(layer).runs_code or unknown_blobs.intersection(layer.bottom):
            unknowable.append(layer)
            unknown_blobs.update(layer.top)
        else:
            buildable.layer.append(layer)
    return buildable, unknowable


def _built_layers(path: Path, network: "Network") -> str:
    from recaffe.net.costs import multiply_adds

    rows = [["layer", "type", "tops", "parameters", "multiply-adds"]]
    total = 0
    for layer, tops, operations in multiply_adds(network):
        total += operations
        if not layer.is_alias:
            counts = [
                f"{count:,}" if count else "" for count in (sum(blob.numel() for blob in layer.blobs), operations)
            ]
            rows.append([layer.name, layer.spec.type, ", ".join(map(_shape, tops)), *counts])
    parameters = sum(blob.numel() for blob in network.stored_blobs)
    summary = f"{path}: {len(rows) - 1} layers, {parameters:,} parameters, {total:,} multiply-adds in a forward pass"
    return f"{summary}\n\n{text_table(rows, left_columns=3)}"


def _unbuilt_layers(path: Path, layers: Iterable[schema.LayerParameter], reason: str) -> str:
    rows = [[layer.name, layer.type, ", ".join(layer.bottom), ", ".join(layer.top)] for layer in layers]
    table = text_table([["layer", "type", "bottoms", "tops"], *rows], left_columns=4)
    return f"{path}: {len(rows)} layers without shapes\n\n{table}\n\nTheir shapes are unknown, because {reason}"


def _counted(counts: Counter[Any]) -> str:
    commonest = counts.most_common()
    return listed((f"{key} ({count:,})" for key, count in sorted(commonest[:_SHOWN]) + commonest[_SHOWN:]), _SHOWN)
