"""The forms in which convolutions and pools run fastest, above all channels-last memory. Shapes stay N×C×H×W."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext

import torch
from torch import Tensor

from recaffe.layers.blob import Blob, owner_of
from recaffe.layers.convolution import Convolution
from recaffe.layers.layer import Layer


def is_planar(layer: Convolution) -> bool:
    """Whether it takes one N×C×H×W bottom."""
    return len(layer.spec.bottom) == 1 and layer.axis == 1 and len(layer.window.kernel) == 2


def is_planar_convolution(layer: object) -> bool:
    return isinstance(layer, Convolution) and not layer.upsamples and is_planar(layer)


def bias_of(layer: Convolution) -> Tensor | None:
    return layer.blobs[1] if layer.param.bias_term else None


def channels_last(x: Tensor) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    # With one channel both layouts are the same memory, and torch goes by the strides alone.
    return x.squeeze(1).unsqueeze(3).permute(0, 3, 1, 2) if x.shape[1] == 1 else x


def in_float32(convolve: Callable[..., Tensor], x: Tensor, *arguments: object) -> Tensor:
    """For strided kernels on each channel alone. In bfloat16, oneDNN takes ten times as long over their transpose."""
    with torch.autocast(x.device.type, enabled=False) if not x.is_meta else nullcontext():
        return convolve(channels_last(x).float(), *arguments).to(x.dtype)


def lay_out_weights(layers: Iterable[Layer]) -> None:
    """Stores learned kernels channels-last, as their gradients will come, so that no step has to convert either."""
    layers = list(layers)
    viewed = {id(owner_of(blob)) for layer in layers for blob in layer.blobs if not isinstance(blob, Blob)}
    for layer in layers:
        if is_planar_convolution(layer):
            weights = layer.blobs[0]
            if (
                isinstance(weights, Blob)
                and weights.requires_grad
                and not weights.is_lent
                and id(weights) not in viewed
            ):
                weights.data = weights.data.contiguous(memory_format=torch.channels_last)
