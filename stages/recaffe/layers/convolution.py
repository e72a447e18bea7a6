"""Layers that slide learned kernels."""

from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError
from recaffe.layers.geometry import Geometry, Window
from recaffe.layers.layer import BlobSpec, Layer, Shape, Tops, axis_of, shape_text
from recaffe.layers.registry import at_least, register


@register("Convolution", bottoms=at_least(1), tops=at_least(1))
class Convolution(Layer):
    """Cross-correlation, as in torch. Weights are (outputs, inputs/group, kernel…)."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        self.axis = axis_of(bottoms[0], self.param.axis)
        self.window = Window.of(self.param, axes=len(bottoms[0]) - self.axis - 1)
        self.inputs, self.outputs, self.groups = bottoms[0][self.axis], self.param.num_output, self.param.group
        if not self.outputs or not self.groups or self.inputs % self.groups or self.outputs % self.groups:
            raise NetError(
                f"has {self.inputs} input channels, num_output {self.outputs} and group {self.groups}. "
                "Make num_output positive, and group a divisor of both."
            )
        weights = BlobSpec((*self.weight_channels(), *self.window.kernel), self.param.weight_filler)
        return [weights, BlobSpec((self.outputs,), self.param.bias_filler)] if self.param.bias_term else [weights]

    def weight_channels(self) -> tuple[int, int]:
        return self.outputs, self.inputs // self.groups

    def top_size(self, size: int, extent: int, stride: int, pad: int) -> int:
        return (size + 2 * pad - extent) // stride + 1

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        bottom, window = bottoms[0], self.window
        if bottom[self.axis] != self.inputs:
            raise NetError(f"was built for {self.inputs} channels, but its bottom is {shape_text(bottom)}.")
        sizes = tuple(map(self.top_size, bottom[self.axis + 1 :], window.extent, window.stride, window.pad))
        if min(sizes) < 1:
            raise NetError(
                f"has a {shape_text(window.extent)} kernel, and a bottom of only {shape_text(bottom)}. Use a larger input."
            )
        return [(*bottom[: self.axis], self.outputs, *sizes)] * len(bottoms)

    def geometry(self) -> tuple[Geometry, ...]:
        return Window.of(self.param).geometry()

    def forward(self, *bottoms: Tensor) -> Tops:
        return tuple(self.convolve(x, *self.blobs) for x in bottoms)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.conv2d(x, weight, bias, self.window.stride, self.window.pad, self.window.dilation, self.groups)


@register("Deconvolution", bottoms=at_least(1), tops=at_least(1), options="convolution_param")
class Deconvolution(Convolution):
    """The transpose of Convolution. Weights are (inputs, outputs/group, kernel…)."""

    def weight_channels(self) -> tuple[int, int]:
        return self.inputs, self.outputs // self.groups

    def top_size(self, size: int, extent: int, stride: int, pad: int) -> int:
        return stride * (size - 1) + extent - 2 * pad

    def geometry(self) -> tuple[Geometry, ...]:
        return tuple(axis.inverse() for axis in super().geometry())

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.conv_transpose2d(
            x, weight, bias, self.window.stride, self.window.pad, 0, self.groups, self.window.dilation
        )
