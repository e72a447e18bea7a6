"""A convolution's windows laid side by side, which turns it into one matrix product."""

from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recaffe.layers.geometry import Window
from recaffe.layers.layer import Shape
from recaffe.net.rewrites.wide import wide_product


def unfolded_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, size: Shape) -> Tensor:
    """Reads the weights where they lie, in either layout, which is what counts when they outweigh the map."""
    windows = _Unfold.apply(x, Unfolding(x.shape, window, size))
    if weight.is_contiguous():
        windows = windows.permute(0, 1, 2, 5, 3, 4)
    y = wide_product(windows.reshape(-1, weight.numel() // len(weight)), weight, bias)
    return y.view(len(x), *size, -1).permute(0, 3, 1, 2)


class Unfolding:
    """Between a map of this shape and so many rows and columns of its windows, which may reach beyond its padding.

    Windows are N × rows × columns × kernel height × kernel width × C.
    """

    def __init__(self, shape: Shape, window: Window, counts: Shape) -> None:
        self.window, self.counts = window, counts
        (count, channels, height, width), (top, left) = shape, window.pad
        reach = [(n - 1) * step + side for n, step, side in zip(counts, window.stride, window.kernel, strict=True)]
        self.padded_shape = count, max(reach[0], top + height), max(reach[1], left + width), channels
        self.rows, self.columns = slice(top, top + height), slice(left, left + width)

    def padded(self, x: Tensor) -> Tensor:
        """N×H×W×C."""
        x = x.permute(0, 2, 3, 1)
        if x.shape == self.padded_shape:
            return x
        padded = x.new_empty(self.padded_shape)
        padded[:, self.rows, self.columns] = x
        padded[:, : self.rows.start] = padded[:, self.rows.stop :] = 0
        padded[:, :, : self.columns.start] = padded[:, :, self.columns.stop :] = 0
        return padded

    def unpadded(self, padded: Tensor) -> Tensor:
        return padded[:, self.rows, self.columns].permute(0, 3, 1, 2)

    def windows(self, padded: Tensor) -> Tensor:
        """A view."""
        kernel, stride = self.window.kernel, self.window.stride
        windows = padded.unfold(1, kernel[0], stride[0]).unfold(2, kernel[1], stride[1])
        return windows[:, : self.counts[0], : self.counts[1]].permute(0, 1, 2, 4, 5, 3)

    def add(self, windows: Tensor, values: Tensor) -> None:
        """Adds to a view's windows, which overlap, in whole blocks that do not."""
        kernel, stride = self.window.kernel, self.window.stride
        for row, column in product(range(0, kernel[0], stride[0]), range(0, kernel[1], stride[1])):
            block = np.s_[:, :, :, row : row + stride[0], column : column + stride[1]]
            windows[block].add_(values[block])


class _Unfold(torch.autograd.Function):
    """Autograd's own gradient for overlapping views goes value by value."""

    @staticmethod
    def forward(context: Any, x: Tensor, unfolding: Unfolding) -> Tensor:
        context.unfolding = unfolding
        return unfolding.windows(unfolding.padded(x))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        unfolding = context.unfolding
        total = gradients[0].new_zeros(unfolding.padded_shape)
        unfolding.add(unfolding.windows(total), gradients[0])
        return unfolding.unpadded(total), None
