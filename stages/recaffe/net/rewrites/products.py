"""Convolutions as matrix products on the CPU: over unfolded windows, and by Winograd's method."""

from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.layers.geometry import Window
from recaffe.layers.layer import Shape

TILE = 4
"""Winograd's F(4, 3) makes 4×4 outputs from 6×6 inputs with 36 products for each pair of channels, in place of 144."""


def unfolded_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, size: Shape) -> Tensor:
    """Reads the weights where they lie, in either layout, which is what counts when they outweigh the map."""
    if window.kernel == window.stride == (1, 1) and window.pad == (0, 0):
        windows = x.permute(0, 2, 3, 1)[:, :, :, None, None]
    else:
        windows = _Windows.apply(x, window.kernel, window.stride, window.pad, size)
    if weight.is_contiguous():
        windows = windows.permute(0, 1, 2, 5, 3, 4)
    else:
        weight = weight.permute(0, 2, 3, 1)
    return (
        F.linear(windows.reshape(-1, weight[0].numel()), weight.flatten(1), bias)
        .view(len(x), *size, -1)
        .permute(0, 3, 1, 2)
    )


def winograd_weights(weight: Tensor) -> Tensor:
    """36 × outputs × inputs."""
    return (_KERNEL_TRANSFORM @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])


def winograd_convolution(x: Tensor, transformed: Tensor, bias: Tensor | None, window: Window, size: Shape) -> Tensor:
    """For 3×3 kernels at stride 1, in float32: the transforms would magnify bfloat16's rounding."""
    (height, width), outputs = size, transformed.shape[1]
    rows, columns = -(-height // TILE), -(-width // TILE)
    y = _Windows.apply(x, (TILE + 2,) * 2, (TILE,) * 2, window.pad, (rows, columns)).permute(3, 4, 0, 1, 2, 5)
    y = _on_both_axes(_INPUT_TRANSFORM, y).view(len(transformed), -1, x.shape[1])
    y = _on_both_axes(_OUTPUT_TRANSFORM, _Products.apply(y, transformed))
    y = y.view(TILE, TILE, len(x), rows, columns, outputs).permute(2, 3, 0, 4, 1, 5)
    return _Untiled.apply(y, bias, size)


def _on_both_axes(matrix: Tensor, tiles: Tensor) -> Tensor:
    """M·t·Mᵀ for every tile t, whose rows and columns are the first two axes."""
    made, taken = matrix.shape
    tiles = (matrix @ tiles.reshape(taken, -1)).view(made, taken, -1)
    return torch.bmm(matrix.expand(made, -1, -1), tiles)


def _transforms(points: list[float]) -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook: evaluate at these points and at infinity, multiply, interpolate; transposed, for a correlation."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    matrices = np.linalg.inv(powers(TILE + 2)).T, np.kron(powers(3), powers(3)), powers(TILE).T
    of_input, of_kernel, of_output = (torch.tensor(matrix, dtype=torch.float32).contiguous() for matrix in matrices)
    return of_input, of_kernel, of_output


# These points round about half as much as the customary 0, ±1 and ±2.
_INPUT_TRANSFORM, _KERNEL_TRANSFORM, _OUTPUT_TRANSFORM = _transforms([0, 0.625, -0.625, 1.5, -1.5])


class _Windows(torch.autograd.Function):
    """A padded map's windows, as N × rows × columns × kernel height × kernel width × C.

    Autograd's own gradient for overlapping views goes value by value. This one adds whole blocks that do not overlap.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Shape, stride: Shape, pad: Shape, counts: Shape) -> Tensor:
        sizes = zip(x.shape[2:], kernel, stride, pad, counts, strict=True)
        below, right = (
            max((count - 1) * step + reach - size - before, 0) for size, reach, step, before, count in sizes
        )
        padded = x.permute(0, 2, 3, 1)
        if any((*pad, below, right)):
            padded = F.pad(padded, (0, 0, pad[1], right, pad[0], below))
        context.settings = x.shape, padded.shape, kernel, stride, pad, counts
        return _window_view(padded, kernel, stride, counts)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        shape, padded_shape, kernel, stride, pad, counts = context.settings
        total = gradients[0].new_zeros(padded_shape)
        windows = _window_view(total, kernel, stride, counts)
        for row, column in product(range(0, kernel[0], stride[0]), range(0, kernel[1], stride[1])):
            block = np.s_[:, :, :, row : row + stride[0], column : column + stride[1]]
            windows[block].add_(gradients[0][block])
        return total[:, pad[0] : pad[0] + shape[2], pad[1] : pad[1] + shape[3]].permute(0, 3, 1, 2), *[None] * 4


def _window_view(x: Tensor, kernel: Shape, stride: Shape, counts: Shape) -> Tensor:
    windows = x.unfold(1, kernel[0], stride[0]).unfold(2, kernel[1], stride[1])
    return windows[:, : counts[0], : counts[1]].permute(0, 1, 2, 4, 5, 3)


class _Products(torch.autograd.Function):
    """a·bᵀ for each pair. Autograd would give b's gradient transposed, and the next step would have to copy it."""

    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.save_for_backward(a, b)
        return torch.bmm(a, b.mT)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, b), (for_a, for_b) = context.saved_tensors, context.needs_input_grad
        return torch.bmm(gradients[0], b) if for_a else None, torch.bmm(gradients[0].mT, a) if for_b else None


class _Untiled(torch.autograd.Function):
    """N × rows × 4 × columns × 4 × C tiles, plus the bias, as a channels-last map of the given size."""

    @staticmethod
    def forward(context: Any, tiles: Tensor, bias: Tensor | None, size: Shape) -> Tensor:
        context.shape = count, rows, _, columns, _, channels = tiles.shape
        whole = torch.empty(count, channels, TILE * rows, TILE * columns, memory_format=torch.channels_last)
        torch.add(tiles, 0 if bias is None else bias, out=whole.permute(0, 2, 3, 1).view(tiles.shape))
        return (
            whole
            if whole.shape[2:] == size
            else whole[:, :, : size[0], : size[1]].clone(memory_format=torch.channels_last)
        )

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        gradient = gradients[0].permute(0, 2, 3, 1)
        below, right = -gradient.shape[1] % TILE, -gradient.shape[2] % TILE
        padded = F.pad(gradient, (0, 0, 0, right, 0, below)) if below or right else gradient
        return padded.reshape(context.shape), gradient.sum((0, 1, 2)) if context.needs_input_grad[1] else None, None
