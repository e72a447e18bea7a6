"""Layers that slide learned kernels."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.layers.geometry import Geometry, Window
from recaffe.layers.layer import BlobSpec, Layer, Shape, Tops, axis_of, fitting
from recaffe.layers.registry import at_least, register

# By the number of spatial axes.
_CONVOLUTIONS = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
_DECONVOLUTIONS = {1: F.conv_transpose1d, 2: F.conv_transpose2d, 3: F.conv_transpose3d}


class Sliding(Layer):
    """The channels are on `axis`. The axes before it are the batch, and a window slides over all those after it."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec] | None:
        self.axis = axis_of(bottoms[0], self.param.axis)
        self.window = Window.of(self.param, axes=len(bottoms[0]) - self.axis - 1)
        self.inputs = bottoms[0][self.axis]
        return None

    def top_size(self, size: int, extent: int, stride: int, pad: int) -> int:
        return (size + 2 * pad - extent) // stride + 1

    def top_shape(self, bottom: Shape, channels: int) -> Shape:
        window = self.window
        if len(bottom) != self.axis + 1 + len(window.kernel) or bottom[self.axis] != self.inputs:
            raise NetError(
                f"was built for {self.inputs} channels and {len(window.kernel)} spatial axes, "
                f"but its bottom is {shape_text(bottom)}. Change the input's shape."
            )
        sizes = tuple(map(self.top_size, bottom[self.axis + 1 :], window.extent, window.stride, window.pad))
        return (*bottom[: self.axis], channels, *fitting(sizes, window.extent, bottom))

    def geometry(self) -> tuple[Geometry, ...]:
        return Window.of(self.param).geometry()

    def columns(self, x: Tensor) -> Tensor:
        """The values under the window at each of its places: (batch…, channels·kernel size, places…)."""
        window, first, axes = self.window, x.ndim - len(self.window.kernel), len(self.window.kernel)
        x = F.pad(x, [pad for pad in reversed(window.pad) for _ in range(2)])
        for axis, (extent, stride, dilation) in enumerate(
            zip(window.extent, window.stride, window.dilation, strict=True)
        ):
            x = x.unfold(first + axis, extent, stride)[..., ::dilation]
        kernel_first = x.movedim(tuple(range(-axes, 0)), tuple(range(first, first + axes)))
        return kernel_first.flatten(first - 1, first - 1 + axes)


@register("Im2col", bottoms=1, tops=1, options="convolution_param")
class Im2col(Sliding):
    """Lays each window out along the channels."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [self.top_shape(bottoms[0], self.inputs * math.prod(self.window.kernel))]

    def forward(self, x: Tensor) -> Tensor:
        return self.columns(x)


@register("Convolution", bottoms=at_least(1), tops=at_least(1))
class Convolution(Sliding):
    """Cross-correlation, as in torch. Weights are (outputs, inputs/group, kernel…). Each bottom has its own top."""

    makes_channels = True

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        super().setup(*bottoms)
        if len(self.spec.top) != len(bottoms):
            raise NetError(f"has {len(bottoms)} bottom and {len(self.spec.top)} top blobs. Give each bottom one top.")
        self.outputs, self.groups = self.param.num_output, self.param.group
        if not self.outputs or not self.groups or self.inputs % self.groups or self.outputs % self.groups:
            raise NetError(
                f"has {self.inputs} input channels, num_output {self.outputs} and group {self.groups}. "
                "Make num_output positive, and group a divisor of both."
            )
        weights = BlobSpec((*self.weight_channels(), *self.window.kernel), self.param.weight_filler)
        return [weights, BlobSpec((self.outputs,), self.param.bias_filler)] if self.param.bias_term else [weights]

    def weight_channels(self) -> tuple[int, int]:
        return self.outputs, self.inputs // self.groups

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [self.top_shape(bottom, self.outputs) for bottom in bottoms]

    def multiply_adds(self, bottoms: list[Shape], tops: list[Shape]) -> int:
        return sum(map(math.prod, bottoms if self.upsamples else tops)) * math.prod(self.blobs[0].shape[1:])

    def forward(self, *bottoms: Tensor) -> Tops:
        if self.axis == 1:
            return tuple(self.convolve(x, *self.blobs) for x in bottoms)
        batches = (self.convolve(x.reshape(-1, *x.shape[self.axis :]), *self.blobs) for x in bottoms)
        return tuple(y.reshape(self.top_shape(x.shape, self.outputs)) for x, y in zip(bottoms, batches, strict=True))

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        window = self.window
        if native := _CONVOLUTIONS.get(len(window.kernel)):
            return native(x, weight, bias, window.stride, window.pad, window.dilation, self.groups)
        return _plus_bias(self.by_columns(x, weight), bias)

    def by_columns(self, x: Tensor, weight: Tensor) -> Tensor:
        """A convolution over a number of axes for which torch has none."""
        columns = self.columns(x).unflatten(1, (self.groups, -1))
        kernels = weight.flatten(1).unflatten(0, (self.groups, -1))
        return torch.einsum("gok,ngk...->ngo...", kernels, columns).flatten(1, 2)


@register("Deconvolution", bottoms=at_least(1), tops=at_least(1), options="convolution_param")
class Deconvolution(Convolution):
    """The transpose of Convolution. Weights are (inputs, outputs/group, kernel…)."""

    makes_channels, upsamples = False, True

    def weight_channels(self) -> tuple[int, int]:
        return self.inputs, self.outputs // self.groups

    def top_size(self, size: int, extent: int, stride: int, pad: int) -> int:
        return stride * (size - 1) + extent - 2 * pad

    def geometry(self) -> tuple[Geometry, ...]:
        return tuple(axis.inverse() for axis in super().geometry())

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        window = self.window
        if native := _DECONVOLUTIONS.get(len(window.kernel)):
            return native(x, weight, bias, window.stride, window.pad, 0, self.groups, window.dilation)
        sizes = map(self.top_size, x.shape[2:], window.extent, window.stride, window.pad)
        transposed = torch.func.vjp(lambda y: self.by_columns(y, weight), x.new_zeros(len(x), self.outputs, *sizes))[1]
        return _plus_bias(transposed(x)[0], bias)


def _plus_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.reshape(-1, *[1] * (x.ndim - 2))
