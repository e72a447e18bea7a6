"""Layers that move values without changing them."""

import math
from fractions import Fraction
from itertools import pairwise

import torch
from torch import Tensor

from recaffe.errors import NetError, shape_text
from recaffe.layers.geometry import UNMOVED, Geometry
from recaffe.layers.indices import IndexCheck
from recaffe.layers.layer import Layer, Pointwise, Shape, Tops, axis_of
from recaffe.layers.registry import at_least, register

_AXES_BEFORE_HEIGHT = (0, 1, -4, -3)


@register("Split", bottoms=1, tops=at_least(1))
class Split(Pointwise):
    """Gives its bottom to every top."""

    is_alias = True
    works_in_place = False

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [bottoms[0]] * len(self.spec.top)

    def forward(self, x: Tensor) -> Tops:
        return (x,) * len(self.spec.top)


@register("Silence", bottoms=at_least(1), tops=0)
class Silence(Layer):
    """Reads its bottoms, so that they are not outputs of the net."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return []

    def forward(self, *bottoms: Tensor) -> Tops:
        return ()


@register("Crop", bottoms=2, tops=1)
class Crop(Layer):
    """Cuts the first bottom to the second's size, on every axis from `axis` on, starting at `offset`."""

    value_bottoms = slice(1)

    def offsets(self, rank: int) -> list[int | None]:
        """Where the cut starts on each axis; None for an axis that is left whole."""
        if not -rank <= self.param.axis < rank:
            raise NetError(f"has axis {self.param.axis}, but its bottom has {rank} axes. Choose one of them.")
        start, given = self.param.axis % rank, list(self.param.offset) or [0]
        if len(given) not in (1, rank - start):
            raise NetError(f"has {len(given)} offsets for {rank - start} axes. Give one, or one per axis.")
        return [None] * start + (given * (rank - start) if len(given) == 1 else given)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        whole, reference = bottoms
        offsets = self.offsets(len(whole))
        if len(reference) != len(whole):
            raise NetError(f"cannot cut {shape_text(whole)} to {shape_text(reference)}. Give them the same axes.")
        axes = list(zip(offsets, whole, reference, strict=True))
        if any(offset is not None and offset + wanted > size for offset, size, wanted in axes):
            raise NetError(
                f"cannot cut {shape_text(whole)} to {shape_text(reference)} at offset "
                f"{list(self.param.offset) or [0]} from axis {self.param.axis} on. "
                "Check the order of the bottoms, the offset and the input's size."
            )
        return [tuple(size if offset is None else wanted for offset, size, wanted in axes)]

    def geometry(self) -> tuple[Geometry, ...]:
        return tuple(Geometry(offset=Fraction(offset or 0)) for offset in self.offsets(4)[2:])

    def forward(self, x: Tensor, reference: Tensor) -> Tensor:
        for axis, offset in enumerate(self.offsets(x.ndim)):
            if offset is not None:
                x = x.narrow(axis, offset, reference.shape[axis])
        return x


class AlongAxis(Layer):
    legacy_axis: str
    """The older name of `axis`."""

    @property
    def axis(self) -> int:
        if not self.param.HasField(self.legacy_axis):
            return self.param.axis
        if self.param.HasField("axis"):
            raise NetError(f"has both axis and {self.legacy_axis}. Keep axis.")
        return getattr(self.param, self.legacy_axis)

    def geometry(self) -> tuple[Geometry, ...] | None:
        return UNMOVED if self.axis in _AXES_BEFORE_HEIGHT else None


@register("Concat", bottoms=at_least(1), tops=1)
class Concat(AlongAxis):
    """Joins its bottoms along `axis`."""

    legacy_axis = "concat_dim"

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        axis = axis_of(bottoms[0], self.axis)
        rest = _resized(bottoms[0], axis, 0)
        if any(len(bottom) != len(rest) or _resized(bottom, axis, 0) != rest for bottom in bottoms):
            raise NetError(
                f"cannot join {' and '.join(map(shape_text, bottoms))} along axis {axis}. "
                "Make the other axes equal: crop them, or change the input's size."
            )
        return [_resized(rest, axis, sum(bottom[axis] for bottom in bottoms))]

    def forward(self, *bottoms: Tensor) -> Tensor:
        return torch.cat(bottoms, self.axis)


@register("Slice", bottoms=1, tops=at_least(1))
class Slice(AlongAxis):
    """Cuts along `axis`: at each `slice_point`, or else into equal parts."""

    legacy_axis = "slice_dim"

    def lengths(self, size: int) -> list[int]:
        parts, points = len(self.spec.top), list(self.param.slice_point)
        if not points and size % parts:
            raise NetError(f"cannot cut {size} into {parts} equal parts. Give slice_point values.")
        lengths = [end - start for start, end in pairwise([0, *points, size])] if points else [size // parts] * parts
        if points and (len(lengths) != parts or min(lengths[:-1]) < 1 or lengths[-1] < 0):
            raise NetError(
                f"has slice_point {points} for {parts} tops. Give {parts - 1} rising positions below {size}."
            )
        return lengths

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        axis = axis_of(bottoms[0], self.axis)
        return [_resized(bottoms[0], axis, length) for length in self.lengths(bottoms[0][axis])]

    def forward(self, x: Tensor) -> Tops:
        return x.split(self.lengths(x.shape[self.axis]), self.axis)


@register("Reshape", bottoms=1, tops=1)
class Reshape(Layer):
    """Puts `shape` in the place of `num_axes` axes from `axis` on. A 0 keeps the size there, and one −1 is inferred."""

    works_in_place = False

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        bottom, dims = bottoms[0], list(self.param.shape.dim)
        start = self.param.axis if self.param.axis >= 0 else len(bottom) + self.param.axis + 1
        end = len(bottom) if self.param.num_axes == -1 else start + self.param.num_axes
        misfit = f"cannot give {dims} to axes {start} to {end - 1} of its bottom. Change the shape or the input's size."
        if not 0 <= start <= end <= len(bottom) or 0 in dims[len(bottom) - start :] or min(dims, default=0) < -1:
            raise NetError(f"has a bottom of {shape_text(bottom)}, and {misfit}")
        top = [*bottom[:start], *(dim or bottom[start + index] for index, dim in enumerate(dims)), *bottom[end:]]
        if dims.count(-1) == 1:
            top[start + dims.index(-1)] = math.prod(bottom) // (-math.prod(top) or 1)
        if dims.count(-1) > 1 or math.prod(top) != math.prod(bottom):
            raise NetError(f"has a bottom of {shape_text(bottom)}, and {misfit}")
        return [tuple(top)]

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(self.shapes(tuple(x.shape))[0])


@register("Flatten", bottoms=1, tops=1)
class Flatten(Layer):
    """Merges the axes from `axis` to `end_axis`, inclusive."""

    works_in_place = False

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        bottom = bottoms[0]
        first, last = axis_of(bottom, self.param.axis), axis_of(bottom, self.param.end_axis)
        if first > last:
            raise NetError(f"has axis {first} after end_axis {last}. Swap them.")
        return [(*bottom[:first], math.prod(bottom[first : last + 1]), *bottom[last + 1 :])]

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(self.param.axis, self.param.end_axis)


@register("Tile", bottoms=1, tops=1)
class Tile(Layer):
    """Repeats the whole bottom `tiles` times along `axis`."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if self.param.tiles < 1:
            raise NetError("needs a tile_param with tiles of 1 or more.")
        axis = axis_of(bottoms[0], self.param.axis)
        return [_resized(bottoms[0], axis, bottoms[0][axis] * self.param.tiles)]

    def forward(self, x: Tensor) -> Tensor:
        return x.repeat(_resized((1,) * x.ndim, self.param.axis % x.ndim, self.param.tiles))


@register("BatchReindex", bottoms=2, tops=1)
class BatchReindex(Layer):
    """The samples of the first bottom that the second lists."""

    def setup(self, *bottoms: Shape) -> None:
        self.checked: IndexCheck = IndexCheck("index", "List only samples of the batch.")

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        samples, indices = bottoms
        if len(indices) != 1:
            raise NetError(f"needs indices with one axis, but they are {shape_text(indices)}. Reshape them first.")
        return [_resized(samples, axis_of(samples, 0), indices[0])]

    def forward(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.index_select(0, self.checked(indices.long(), len(x)))


@register("Filter", bottoms=at_least(2), tops=at_least(1))
class Filter(Layer):
    """The samples of each bottom for which the last bottom is not 0. `shapes` gives the most that there can be."""

    selects = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        *filtered, selector = bottoms
        if len(self.spec.top) != len(filtered):
            raise NetError(f"has {len(self.spec.top)} tops. Give it one for each bottom but the last, which selects.")
        if not selector or any(bottom[:1] != (math.prod(selector),) for bottom in bottoms):
            raise NetError(
                f"has bottoms of {' and '.join(map(shape_text, bottoms))}. Give the last one value for each sample."
            )
        return filtered

    def forward(self, *bottoms: Tensor) -> Tops:
        chosen = bottoms[-1].flatten() != 0
        return tuple(x[chosen] for x in bottoms[:-1])


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
