"""Filling Deconvolutions so that they upsample bilinearly, and refusing frozen ones that were left empty."""

from collections.abc import Iterable

import torch

from recaffe.errors import NetError, TrainingError, suggestion
from recaffe.layers.blob import owner_of
from recaffe.layers.fillers import bilinear_kernel
from recaffe.layers.layer import Layer
from recaffe.net.network import Network


def interpolate(net: Network, names: Iterable[str] | None = None) -> list[str]:
    """Makes the named Deconvolutions, or all of them, upsample each channel bilinearly. Returns their names."""
    layers = {layer.name: layer for layer in net.layers}
    names = [layer.name for layer in net.layers if layer.upsamples] if names is None else list(names)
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
    if not layer.upsamples or layer.blobs[0].ndim != 4:
        return False
    inputs, outputs, height, width = layer.blobs[0].shape
    return outputs in (inputs // layer.param.group, 1) and height == width


def check_upsampling(net: Network) -> None:
    for layer in net.layers:
        if layer.upsamples:
            weights = owner_of(layer.blobs[0])
            if not weights.lr_mult and not weights.is_meta and not weights.read().any():
                raise TrainingError(
                    f"{layer.place} is frozen and all zeros, so nothing before it can learn. Fill it: with "
                    "`recaffe train -interp`, with surgery.interp(net), or with a weight_filler."
                )
