"""Fitting weights that were trained on photographs to an input of two channels, or of more than three."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from recaffe.data.inputs import CHANNELS
from recaffe.layers.layer import Layer, Shape
from recaffe.net.network import Network


def widen(weights: dict[str, list[np.ndarray]], net: Network, channels: int) -> list[str]:
    """Changes the weights of the layers that see the input's channels, and names those layers.

    The colours keep their kernels and the other bands get zeros, so the net computes what it did. Two bands share the
    sum of the colours' kernels, so it sees their average as a grey image.
    """
    widened = []
    for layer in _first_layers(net):
        arrays = weights.get(layer.name, [])
        for index, (array, blob) in enumerate(zip(arrays, layer.blobs, strict=False)):
            if layer.makes_channels and blob.ndim == 1:  # A convolution's biases go by its outputs.
                continue
            if (wider := _wider(array, tuple(blob.shape), channels)) is not None:
                arrays[index] = wider
                widened.append(layer.name)
    return widened


def wider_values(colours: Sequence[float], others: Sequence[float]) -> list[float]:
    """One value for each channel, from one for each colour. `others` has one for each channel to fall back on."""
    return [float(np.mean(colours))] * 2 if len(others) == 2 else [*colours, *others[len(colours) :]]


def _wider(array: np.ndarray, shape: Shape, channels: int) -> np.ndarray | None:
    """None unless it is a grey or colour version of an array of this shape. Old files keep any shape in four axes."""
    if array.size * channels / math.prod(shape) not in (1, CHANNELS):
        return None
    if shape == (channels,):
        return np.array(wider_values(array.ravel().tolist(), [array.mean()] * channels), np.float32)
    if len(shape) == 4 and shape[1] == channels:
        return _wider_kernels(array.reshape(shape[0], -1, *shape[2:]), channels)
    return None


def _wider_kernels(kernels: np.ndarray, channels: int) -> np.ndarray:
    """From outputs × (1 or 3) × height × width."""
    if channels < CHANNELS or kernels.shape[1] == 1:
        sharing = min(channels, CHANNELS)
        kernels = np.repeat(kernels.sum(axis=1, keepdims=True) / sharing, sharing, axis=1)
    return np.pad(kernels, [(0, 0), (0, channels - kernels.shape[1]), (0, 0), (0, 0)])


def _first_layers(net: Network) -> Iterator[Layer]:
    """From the input up to the first convolutions, with those."""
    unmixed = {"data"}
    for layer in net.layers:
        if not unmixed.isdisjoint(layer.spec.bottom):
            yield layer
            unmixed = unmixed - set(layer.spec.top) if layer.makes_channels else unmixed | set(layer.spec.top)
