"""Copying stored weights into a net, by layer name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recaffe.errors import NetError, listed, shape_text
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.weights import Weights, read_weights
from recaffe.layers.blob import owner_of
from recaffe.layers.layer import Context
from recaffe.net.definition import check_deployable, for_state, net_state, read_definition
from recaffe.net.network import Network

_RENAME = "Check that the two files belong together. Rename the layer to train it afresh."
_TRANSPLANT = (
    "They have as many values. To copy those, as from an InnerProduct to a Convolution, open the file with its own "
    "prototxt and call surgery.transplant(new_net, old_net)."
)


@dataclass(frozen=True)
class LoadReport:
    """Names of layers that have blobs."""

    copied: list[str]
    ignored: list[str]
    """In the file, but not in the net."""
    unfilled: list[str]
    """In the net, but not in the file."""
    reshaped: list[str]
    """Those of the copied ones that had other shapes."""


def load_weights(net: Network, path: PathLike, weights: Weights | None = None, by_count: bool = False) -> LoadReport:
    """Copies all that matches, or after an error nothing. `weights` is the file's content, if it has been read.

    `by_count` takes any shape with as many values, in row-major order, and any number of arrays for a layer.
    """
    weights = read_weights(path, net.definition) if weights is None else weights
    layers = [layer for layer in net.layers if layer.blobs]
    matched = [layer for layer in (layers if by_count else net.layers) if layer.name in weights]
    if layers and not matched:
        raise NetError(
            f"{path} has weights for no layer of the net. It has {listed(weights)}; the net has "
            f"{listed(layer.name for layer in layers)}. Weights go by layer name: check that the files match."
        )
    net.adapt_to(weights)
    for layer in matched:
        arrays = weights[layer.name]
        counts_agree = all(array.size == blob.numel() for array, blob in zip(arrays, layer.blobs, strict=False))
        if not (counts_agree if by_count else len(arrays) == len(layer.blobs) and _fit(arrays, layer.blobs)):
            needed, found = (" and ".join(shape_text(x.shape) for x in group) for group in (layer.blobs, arrays))
            raise NetError(
                f"{layer.place} needs {'weights ' + needed if needed else 'no weights'}, but {path} has {found}. "
                f"{_TRANSPLANT if counts_agree and len(arrays) == len(layer.blobs) else _RENAME}"
            )
    filled = set()
    for layer in matched:
        for blob, array in zip(layer.blobs, weights[layer.name], strict=False):
            owner_of(blob).assign(array)
            filled.add(owner_of(blob))
    net.doubts.hear(path)
    names = {layer.name for layer in net.layers}
    return LoadReport(
        copied=[layer.name for layer in matched],
        ignored=[name for name in weights if name not in names],
        unfilled=[layer.name for layer in layers if not filled.issuperset(map(owner_of, layer.blobs))],
        reshaped=[layer.name for layer in matched if not _fit(weights[layer.name], layer.blobs)],
    )


def transplant(net: Network, weights: Weights) -> dict[str, str]:
    """FCN's way, which turns an InnerProduct into a Convolution. Says which layers were `copied` or `reshaped`."""
    report = load_weights(net, "the transplant's source", weights, by_count=True)
    return dict.fromkeys(report.copied, "copied") | dict.fromkeys(report.reshaped, "reshaped")


def load_deployed(prototxt: PathLike, weights: PathLike, device: torch.device, until: Sequence[str] = ()) -> Network:
    """A net that only computes, and that has all of its weights."""
    given = read_definition(prototxt, until)
    definition = for_state(given, net_state(given, schema.TEST), prototxt)
    check_deployable(definition, prototxt)
    net = Network(definition, schema.TEST, Context(device=device, source=prototxt))
    if unfilled := load_weights(net, weights).unfilled:
        raise NetError(
            f"{weights} has no weights for {listed(unfilled)}. Give the caffemodel that goes with {prototxt}."
        )
    net.doubts.check()
    net.delegates = True
    return net


def _fit(arrays: Sequence[np.ndarray], blobs: list[Tensor]) -> bool:
    """Old files have four axes always, with ones on the left."""
    pairs = zip(arrays, blobs, strict=False)
    return all(array.shape in (blob.shape, (1,) * (4 - blob.ndim) + blob.shape) for array, blob in pairs)
