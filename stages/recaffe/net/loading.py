"""Copying stored weights into a net, by layer name."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.weights import Weights, read_weights
from recaffe.layers.blob import owner_of
from recaffe.layers.layer import Context, shape_text
from recaffe.net.definition import check_deployable, for_state, net_state, read_definition
from recaffe.net.network import Network


@dataclass(frozen=True)
class LoadReport:
    """Names of layers that have blobs."""

    copied: list[str]
    ignored: list[str]
    """In the file, but not in the net."""
    unfilled: list[str]
    """In the net, but not in the file."""

    def lines(self) -> list[str]:
        """One line for each layer that did not match."""
        ignored = [f"Ignoring source layer {name}" for name in self.ignored]
        return ignored + [f"No weights for layer {name}: it keeps the values that it had" for name in self.unfilled]


def load_weights(net: Network, path: PathLike, weights: Weights | None = None) -> LoadReport:
    """Copies all that matches, or after an error nothing. `weights` is the file's content, if it has been read."""
    weights = read_weights(path, net.definition) if weights is None else weights
    layers = [layer for layer in net.layers if layer.blobs]
    matched = [layer for layer in net.layers if layer.name in weights]
    if layers and not matched:
        raise NetError(
            f"{path} has weights for no layer of the net. It has {_some(list(weights))}; the net has "
            f"{_some([layer.name for layer in layers])}. Weights go by layer name: check that the files match."
        )
    for layer in matched:
        arrays = weights[layer.name]
        if len(arrays) != len(layer.blobs) or not all(map(fits, arrays, layer.blobs)):
            needed, found = (" and ".join(shape_text(x.shape) for x in group) for group in (layer.blobs, arrays))
            raise NetError(
                f"{layer.place} needs {'weights ' + needed if needed else 'no weights'}, but {path} has {found}. "
                "Rename the layer to train it afresh."
            )
    filled = set()
    for layer in matched:
        for blob, array in zip(layer.blobs, weights[layer.name], strict=True):
            owner_of(blob).assign(array)
            filled.add(owner_of(blob))
    names = {layer.name for layer in net.layers}
    return LoadReport(
        copied=[layer.name for layer in matched],
        ignored=[name for name in weights if name not in names],
        unfilled=[layer.name for layer in layers if not filled.issuperset(map(owner_of, layer.blobs))],
    )


def load_deployed(prototxt: PathLike, weights: PathLike, device: torch.device) -> Network:
    """A net that only computes, and that has all of its weights."""
    given = read_definition(prototxt)
    definition = for_state(given, net_state(given, schema.TEST), prototxt)
    check_deployable(definition, prototxt)
    net = Network(definition, schema.TEST, Context(device=device, source=prototxt))
    if unfilled := load_weights(net, weights).unfilled:
        raise NetError(
            f"{weights} has no weights for {_some(unfilled)}. Give the caffemodel that goes with {prototxt}."
        )
    return net


def fits(array: np.ndarray, blob: Tensor) -> bool:
    """Old files have four axes always, with ones on the left."""
    return array.shape in (blob.shape, (1,) * (4 - blob.ndim) + blob.shape)


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (", …" if names[4:] else "") or "none"
