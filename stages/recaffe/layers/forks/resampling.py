"""Layers that change a map's size: by interpolation, by repeating, or by undoing a pooling."""

import math
from fractions import Fraction

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.layers.geometry import Geometry
from recaffe.layers.indices import IndexCheck
from recaffe.layers.layer import Layer, Shape, map_shape
from recaffe.layers.pooling import MAX, Pooling
from recaffe.layers.registry import register
from recaffe.layers.resizing import resized


@register("Interp", bottoms=range(1, 3), tops=1)
class Interp(Layer):
    """Bilinear, with the corners' centres aligned. An option counts if it is written, even as 1."""

    value_bottoms = slice(1)

    def setup(self, *bottoms: Shape) -> None:
        param = self.param
        self.is_scaling = param.HasField("shrink_factor") or param.HasField("zoom_factor")
        self.is_fixed = param.HasField("height") and param.HasField("width")
        self.is_fixed &= param.HasField("shrink_factor") == param.HasField("zoom_factor")
        if not (self.is_scaling or self.is_fixed or bottoms[1:]):
            raise NetError("needs a zoom_factor, a shrink_factor, a height and a width, or a second bottom.")
        if max(param.pad_beg, param.pad_end) > 0 or min(param.zoom_factor, param.shrink_factor) < 1:
            raise NetError("needs factors of 1 or more, and pads of 0 or less.")

    def _size(self, *bottoms: Shape) -> Shape:
        param = self.param
        if self.is_fixed:
            return param.height, param.width
        if not self.is_scaling:
            return tuple(bottoms[1][2:])
        cut = param.pad_beg + param.pad_end
        return tuple((side + cut - 1) // param.shrink_factor * param.zoom_factor + 1 for side in bottoms[0][2:])

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        bottom, size = bottoms[0], self._size(*map(map_shape, bottoms))
        if min(*size, min(bottom[2:]) + self.param.pad_beg + self.param.pad_end) < 1:
            raise NetError(f"leaves nothing of {shape_text(bottom)}. Check its size and pads.")
        return [(*bottom[:2], *size)]

    def geometry(self) -> tuple[Geometry, ...] | None:
        param = self.param
        if param.HasField("height") or self.spec.bottom[1:] or min(param.zoom_factor, param.shrink_factor) < 1:
            return None
        return (Geometry(Fraction(param.shrink_factor, param.zoom_factor), Fraction(-param.pad_beg)),) * 2

    def forward(self, x: Tensor, *reference: Tensor) -> Tensor:
        kept, size = (
            slice(-self.param.pad_beg, self.param.pad_end or None),
            self._size(x.shape, *(y.shape for y in reference)),
        )
        return resized(x[:, :, kept, kept], size, aligned=True)


class Unpool(Layer):
    """Zeros, but for each value at the place in its plane that the second bottom gives."""

    value_bottoms = slice(1)

    def setup(self, *bottoms: Shape) -> None:
        self.checked: IndexCheck = IndexCheck("mask value", "Give the top the size of the pooling's bottom.")

    def size(self, height: int, width: int) -> Shape:
        raise NotImplementedError

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        x, mask = bottoms
        if map_shape(x) != mask:
            raise NetError(f"has values of {shape_text(x)} for a mask of {shape_text(mask)}. Change the input's size.")
        return [(*x[:2], *self.size(*x[2:]))]

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        size, places = self.size(*x.shape[2:]), mask.detach().long().flatten(2)
        if not torch.compiler.is_exporting():
            places = self.checked(places, math.prod(size))
        return x.new_zeros(*x.shape[:2], math.prod(size)).scatter(2, places, x.flatten(2)).unflatten(2, size)


@register("Upsample", bottoms=2, tops=1)
class Upsample(Unpool):
    """SegNet's. The one with a single bottom is RepeatPixels."""

    def size(self, height: int, width: int) -> Shape:
        param = self.param
        if param.upsample_h and param.upsample_w:
            return param.upsample_h, param.upsample_w
        down, across = param.scale_h or param.scale, param.scale_w or param.scale
        return height * down - param.pad_out_h, width * across - param.pad_out_w


@register("Unpooling", bottoms=2, tops=1)
class Unpooling(Unpool):
    """DeconvNet's."""

    def size(self, height: int, width: int) -> Shape:
        param = self.param
        given = param.unpool_h or param.unpool_size, param.unpool_w or param.unpool_size
        return given if all(given) else tuple((side - 1) * param.stride + param.kernel_size for side in (height, width))


@register("RepeatPixels", bottoms=1, tops=1, options="upsample_param")
class RepeatPixels(Layer):
    """Darknet's Upsample: each pixel `scale`×`scale` times."""

    @property
    def scale(self) -> int:
        return self.param.scale if self.param.HasField("scale") else 1

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if not self.scale:
            raise NetError("has scale 0. Make it 1 or more.")
        return [(*map_shape(bottoms[0])[:2], *(side * self.scale for side in bottoms[0][2:]))]

    def geometry(self) -> tuple[Geometry, ...]:
        return (Geometry(Fraction(self.scale), Fraction(self.scale - 1, 2)).inverse(),) * 2

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, scale_factor=self.scale, mode="nearest")


@register("DarknetPooling", bottoms=1, tops=1, options="pooling_param")
class DarknetPooling(Pooling):
    """MAX pooling with one more row and column, whose windows are cut at the edge."""

    def setup(self, *bottoms: Shape) -> None:
        super().setup(*bottoms)
        if self.param.pool != MAX or not self.window:
            raise NetError("needs MAX pooling and a kernel.")

    def _grown(self) -> Shape:
        return self.window.stride if self.window else (0, 0)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        bottom = map_shape(bottoms[0])
        return super().shapes((*bottom[:2], *map(sum, zip(bottom[2:], self._grown(), strict=True))))

    def forward(self, x: Tensor) -> Tensor:
        below, right = self._grown()
        return super().forward(F.pad(x, (0, right, 0, below), mode="replicate"))  # type: ignore[return-value]
