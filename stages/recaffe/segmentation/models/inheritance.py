"""What a net's heads keep of a model that was trained for other classes."""

from collections.abc import Hashable, Sequence

import numpy as np

from recaffe.data.dataset import Dataset
from recaffe.data.sources.legend import Legend
from recaffe.errors import listed
from recaffe.formats import schema
from recaffe.layers.layer import Layer
from recaffe.net.network import outline
from recaffe.segmentation.models.pretrained import Pretrained
from recaffe.segmentation.models.probing import heads


def fit_heads(source: Pretrained, definition: schema.NetParameter, data: Dataset) -> None:
    """Changes the source's heads to these classes. Those that cannot be changed are dropped, and start afresh."""
    classes = data.classes
    names = {layer.name for layer in heads(definition)} & source.weights.keys()
    layers = [layer for layer in outline(definition).layers if layer.name in names]
    if not source.card or source.card.classes == classes:
        fits = all(_sizes(source.weights[layer.name]) == [blob.numel() for blob in layer.blobs] for layer in layers)
        for name in () if fits else names:
            del source.weights[name]
        return
    legend = Legend.read(data.folder, len(classes))
    marks = (source.legend.values, legend.values) if source.legend and legend else (source.card.palette, data.palette)
    origins = class_origins(source.card.classes, classes, *([tuple(mark) for mark in each] for each in marks))
    for layer in layers:
        arrays = _rearranged(source.weights.pop(layer.name), layer, origins, len(source.card.classes))
        if arrays:
            source.weights[layer.name] = arrays
    if not names.isdisjoint(source.weights):
        old = {name: source.card.classes[at] for name, at in zip(classes, origins, strict=True) if at is not None}
        kept = [name if name == was else f'{name} (which was "{was}")' for name, was in old.items()]
        new = [name for name in classes if name not in old]
        print(f"Classes that keep their weights: {listed(kept)}." + f" New: {listed(new)}." * bool(new))


def class_origins(
    old: list[str], new: list[str], old_marks: Sequence[Hashable], new_marks: Sequence[Hashable]
) -> list[int | None]:
    """Each class's index in the old model. One with a new name is told by its mark: its values in masks, or colour."""
    by_name = {name.casefold(): index for index, name in enumerate(old)}
    by_name |= {name: index for index, name in enumerate(old)}
    origins = [by_name.get(name, by_name.get(name.casefold())) for name in new]
    if set(origins) == {None} and not set(new_marks).issuperset(old_marks):
        return origins
    unclaimed = {mark: index for index, mark in enumerate(old_marks) if index not in origins}
    return [
        unclaimed.pop(mark, None) if origin is None else origin for origin, mark in zip(origins, new_marks, strict=True)
    ]


def _rearranged(arrays: list[np.ndarray], layer: Layer, origins: list[int | None], count: int) -> list[np.ndarray]:
    """A new class starts as the mean of the old ones, and so changes no prediction until it has been learned."""
    if layer.upsamples or set(origins) == {None} or len(arrays) != len(layer.blobs):
        return []
    rows, rearranged = [count if origin is None else origin for origin in origins], []
    for array, blob in zip(arrays, layer.blobs, strict=True):
        by_class = len(array) == count and len(blob) == len(origins)
        rearranged.append(np.concatenate([array, array.mean(0, keepdims=True)])[rows] if by_class else array)
    return rearranged if _sizes(rearranged) == [blob.numel() for blob in layer.blobs] else []


def _sizes(arrays: list[np.ndarray]) -> list[int]:
    return [array.size for array in arrays]
