"""Giving a net its starting weights: from another net, and by formula."""

from collections.abc import Iterable

import torch

from recaffe.errors import NetError, suggestion
from recaffe.formats.weights import Weights
from recaffe.layers.blob import owner_of
from recaffe.layers.fillers import bilinear_kernel
from recaffe.layers.layer import Layer, shape_text
from recaffe.net.loading import fits
from recaffe.net.network import Network


def transplant(net: Network, weights: Weights, suffix: str = "") -> dict[str, str]:
    """Copies each layer's arrays to the layer of that name and suffix, and says which were `copied` or `reshaped`.

    Values go over in row-major order, which turns an InnerProduct into a Convolution. Surplus arrays are dropped.
    """
    sources = {name + suffix: arrays for name, arrays in weights.items()}
    pairs = {
        layer: list(zip(layer.blobs, sources[layer.name], strict=False))
        for layer in net.layers
        if layer.blobs and layer.name in sources
    }
    if not pairs:
        raise NetError(
            f"The transplant copies nothing: the source has {', '.join(list(sources)[:4]) or 'no weights'}, "
            "and the net has no such layer. Weights go by layer name: check that they belong to this model."
        )
    for layer, blobs in pairs.items():
        for blob, array in blobs:
            if blob.numel() != array.size:
                raise NetError(
                    f"{layer.place} needs {shape_text(blob.shape)}, but the source has {shape_text(array.shape)}, "
                    "which is another number of values. Rename the layer to train it afresh."
                )
    outcomes = {}
    for layer, blobs in pairs.items():
        for blob, array in blobs:
            owner_of(blob).assign(array)
        outcomes[layer.name] = "copied" if all(fits(array, blob) for blob, array in blobs) else "reshaped"
    return outcomes


def interpolate(net: Network, names: Iterable[str] | None = None) -> list[str]:
    """Makes the named Deconvolutions, or all of them, upsample each channel bilinearly. Returns their names."""
    layers = {layer.name: layer for layer in net.layers}
    names = (
        [name for name, layer in layers.items() if layer.spec.type == "Deconvolution"] if names is None else list(names)
    )
    for name in names:
        if name not in layers:
            raise NetError(f'The net has no layer "{name}". {suggestion(name, layers)}')
        if not _can_interpolate(layers[name]):
            raise NetError(
                f"{layers[name].place} cannot upsample bilinearly. That takes a Deconvolution with a square kernel, "
                "and as many outputs as inputs or one for each group. Leave it out of the list."
            )
    for name in names:
        blob = layers[name].blobs[0]
        owner_of(blob).take_writes()
        weights, channels = blob.detach().cpu().clone(), torch.arange(len(blob))
        weights[channels, channels % blob.shape[1]] = bilinear_kernel(blob.shape[-1]).float()
        owner_of(blob).assign(weights)
    return names


def interpolate_empty(net: Network) -> list[str]:
    """`interpolate` for each Deconvolution that can take it and is all zeros."""
    empty = [layer.name for layer in net.layers if _can_interpolate(layer) and not layer.blobs[0].any()]
    return interpolate(net, empty)


def _can_interpolate(layer: Layer) -> bool:
    if layer.spec.type != "Deconvolution" or layer.blobs[0].ndim != 4:
        return False
    inputs, outputs, height, width = layer.blobs[0].shape
    return outputs in (inputs // layer.param.group, 1) and height == width
