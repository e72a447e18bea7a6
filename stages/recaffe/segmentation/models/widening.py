"""Fitting weights that were trained on photographs to an input of two channels, or of more than three."""

from collections.abc import Iterator, Sequence

import numpy as np

from recaffe.data.inputs import CHANNELS
from recaffe.layers.layer import Layer
from recaffe.net.network import Network


def widen(weights: dict[str, list[np.ndarray]], net: Network, channels: int) -> list[str]:
    """Changes the weights of the layers that see the input's channels, and names those layers.

    The colours keep their kernels and the other bands get zeros, so the net computes what it did. Two bands share the
    sum of the colours' kernels, so it sees their average as a grey image.
    """
    widened = []
    for layer in _first_layers(net):
        arrays = weights.get(layer.name, [])
        for index, (array, blob) in enumerate(
            zip(arrays[: 1 if layer.makes_channels else None], layer.blobs, strict=False)
        ):
            had = array.size * channels / blob.numel()
            if had == channels or had not in (1, CHANNELS):
                continue
            if blob.ndim == 4 and blob.shape[1] == channels:
                arrays[index] = _wider_kernels(array.reshape(len(blob), -1, *blob.shape[2:]), channels)
            elif blob.shape == (channels,):
                arrays[index] = np.array(wider_values(array.ravel().tolist(), [array.mean()] * channels), np.float32)
            else:
                continue
            widened.append(layer.name)
    return widened


def wider_values(colours: Sequence[float], others: Sequence[float]) -> list[float]:
    """One value for each channel, from one for each colour. `others` has one for each channel to fall back on."""
    return [float(np.mean(colours))] * 2 if len(others) == 2 else [*colours, *others[len(colours) :]]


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
