"""Layers that combine blobs value by value, or reduce one."""

import math
from functools import reduce

import torch
from torch import Tensor

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.layers.geometry import UNMOVED, Geometry
from recaffe.layers.layer import BlobSpec, Layer, Pointwise, Shape, axis_of
from recaffe.layers.registry import at_least, register


@register("Eltwise", bottoms=at_least(2), tops=1)
class Eltwise(Pointwise):
    """The weighted sum, the product or the maximum of bottoms of one shape."""

    def setup(self, *bottoms: Shape) -> None:
        given = len(self.param.coeff)
        if given not in (0, len(bottoms)):
            raise NetError(f"has {given} values of coeff for {len(bottoms)} bottoms. Give none, or one for each.")
        if given and self.param.operation == self.param.PROD:
            raise NetError("has coeff, which PROD does not take. Remove it.")

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if any(bottom != bottoms[0] for bottom in bottoms):
            found = " and ".join(map(shape_text, bottoms))
            raise NetError(f"needs bottoms of one shape, but they are {found}. Crop them, or change the input's size.")
        return [bottoms[0]]

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        if self.param.operation == self.param.PROD:
            return reduce(torch.mul, others, first)
        if self.param.operation == self.param.MAX:
            # Unlike torch.maximum, a tie gives one bottom the whole gradient: the second, or else the earliest.
            return reduce(lambda best, x: torch.where(x > best, x, best), (first, *others[1:]), others[0])
        weight, *weights = self.param.coeff or [1] * (1 + len(others))
        total = first if weight == 1 else first * weight
        for x, weight in zip(others, weights, strict=True):
            total = torch.add(total, x, alpha=weight)
        return total


class Broadcasting(Pointwise):
    """A layer whose operand, a blob of its own or a second bottom, lines up with the first bottom from `axis` on."""

    def setup_operand(self, *bottoms: Shape) -> Shape:
        if len(bottoms) == 2:
            self.operand = bottoms[1]
            return self.operand
        count = self.param.num_axes
        start = axis_of(bottoms[0], self.param.axis) if count else 0
        if count < -1 or start + count > len(bottoms[0]):
            raise NetError(f"has num_axes {count} from axis {start}, but its bottom is only {shape_text(bottoms[0])}.")
        self.operand = bottoms[0][start:] if count == -1 else bottoms[0][start : start + count]
        return self.operand

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        for operand in (*bottoms[1:], *(tuple(blob.shape) for blob in self.blobs)):
            start = axis_of(bottoms[0], self.param.axis) if operand else 0
            if bottoms[0][start : start + len(operand)] != operand:
                raise NetError(
                    f"cannot line up {shape_text(operand)} with {shape_text(bottoms[0])} from axis {start} on. "
                    "Change the axis or the shapes."
                )
        return [bottoms[0]]

    def lined_up(self, operand: Tensor, x: Tensor) -> Tensor:
        trailing = x.ndim - self.param.axis % x.ndim - operand.ndim if operand.ndim else 0
        return operand.reshape(operand.shape + (1,) * trailing).to(x.dtype)


@register("Scale", bottoms=range(1, 3), tops=1)
class Scale(Broadcasting):
    """x times the operand, plus a learned bias of the operand's shape if `bias_term` is set."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        shape = self.setup_operand(*bottoms)
        filler = self.param.filler if self.param.HasField("filler") else schema.FillerParameter(value=1)
        scale = [BlobSpec(shape, filler)] if len(bottoms) == 1 else []
        return [*scale, BlobSpec(shape, self.param.bias_filler)] if self.param.bias_term else scale

    def forward(self, x: Tensor, *given: Tensor) -> Tensor:
        scale, *bias = (self.lined_up(operand, x) for operand in (*given, *self.blobs))
        return torch.addcmul(bias[0], x, scale) if bias else x * scale


@register("Bias", bottoms=range(1, 3), tops=1)
class Bias(Broadcasting):
    """x plus the operand."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        shape = self.setup_operand(*bottoms)
        return [BlobSpec(shape, self.param.filler)] if len(bottoms) == 1 else []

    def forward(self, x: Tensor, *given: Tensor) -> Tensor:
        return x + self.lined_up((*given, *self.blobs)[0], x)


@register("Reduction", bottoms=1, tops=1)
class Reduction(Layer):
    """`coeff` times the sum, absolute sum, sum of squares or mean over all the axes from `axis` on."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [bottoms[0][: axis_of(bottoms[0], self.param.axis)]]

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(self.param.axis).float()
        match self.param.operation:
            case self.param.ASUM:
                rows = rows.abs()
            case self.param.SUMSQ:
                rows = rows.square()
        return self.param.coeff * (rows.mean(-1) if self.param.operation == self.param.MEAN else rows.sum(-1))


@register("ArgMax", bottoms=1, tops=1)
class ArgMax(Layer):
    """The indices of the `top_k` largest values along `axis`, or of each whole sample. Ties go to the highest index.

    `out_max_val` gives the values: in place of the indices with an axis, after them without. Passes no gradient.
    """

    is_decision = selects = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        bottom, wanted = bottoms[0], self.param.top_k
        if self.param.HasField("axis"):
            axis = axis_of(bottom, self.param.axis)
            count, top = bottom[axis], (*bottom[:axis], wanted, *bottom[axis + 1 :])
        else:
            count = math.prod(bottom[1:])
            top = (bottom[axis_of(bottom, 0)], 1 + self.param.out_max_val, wanted) + (1,) * (len(bottom) - 3)
        if not 1 <= wanted <= count:
            raise NetError(f"has top_k {wanted}, and {count} values to choose from. Make it 1 to {count}.")
        return [top]

    def geometry(self) -> tuple[Geometry, ...] | None:
        return UNMOVED if self.param.HasField("axis") and self.param.axis in (1, -3) else None

    def forward(self, x: Tensor) -> Tensor:
        if self.param.HasField("axis"):
            values, indices = self.largest(x, self.param.axis)
            return values if self.param.out_max_val else indices
        values, indices = self.largest(x.reshape(x.shape[0], 1, -1), 2)
        top = torch.cat([indices, values], 1) if self.param.out_max_val else indices
        return top.reshape(top.shape + (1,) * (x.ndim - 3))

    def largest(self, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        backwards = x.detach().flip(axis)  # Torch gives a tie to the lowest index.
        if self.param.top_k == 1:
            values, indices = backwards.max(axis, keepdim=True)
        else:
            ranked = backwards.sort(dim=axis, descending=True, stable=True)
            values, indices = (part.narrow(axis, 0, self.param.top_k) for part in ranked)
        return values.float(), (x.shape[axis] - 1 - indices).float()
