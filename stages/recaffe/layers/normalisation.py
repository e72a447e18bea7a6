"""Layers that standardise their input."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.layers.internals import add_each, multiply_each
from recaffe.layers.layer import BlobSpec, Pointwise, Shape, axis_of, map_shape
from recaffe.layers.registry import register


@register("BatchNorm", bottoms=1, tops=1)
class BatchNorm(Pointwise):
    """(x − mean)/√(variance + eps) per channel. The blobs are decaying sums of means, of variances and of ones."""

    keeps_statistics = True

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        self.channels = (bottoms[0][axis_of(bottoms[0], 1)],)
        return [BlobSpec(shape, learnable=False) for shape in (self.channels, self.channels, (1,))]

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if bottoms[0][1:2] != self.channels:
            raise NetError(f"was built for {self.channels[0]} channels, but its bottom is {shape_text(bottoms[0])}.")
        return [bottoms[0]]

    @property
    def updates_blobs(self) -> bool:
        """Whether it uses the batch's statistics. `eval()` on a training net overrules `use_global_stats: false`."""
        if self.param.HasField("use_global_stats") and self.training == (self.spec.phase == schema.TRAIN):
            return not self.param.use_global_stats
        return self.training and not self.param.use_global_stats

    def stored_statistics(self) -> tuple[Tensor, Tensor]:
        means, variances, count = self.blobs
        share = torch.where(count == 0, 0, 1 / count)
        return means * share, variances * share

    def forward(self, x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
        """`scale` and `shift` let a Scale layer that follows run in the same pass."""
        if not self.updates_blobs:
            return torch.batch_norm(x, scale, shift, *self.stored_statistics(), False, 0, self.param.eps, True)
        # With a momentum of 1, torch leaves this batch's mean and unbiased variance in the buffers.
        mean, variance, one = self.blobs[0].new_ones(2 * len(self.blobs[0]) + 1).split(len(self.blobs[0]))
        y = torch.batch_norm(x, scale, shift, mean, variance, True, 1, self.param.eps, True)
        with torch.no_grad():
            multiply_each(self.blobs, self.param.moving_average_fraction)
            add_each(self.blobs, [mean, variance if x.numel() > len(mean) else torch.zeros_like(mean), one])
        return y


@register("MVN", bottoms=1, tops=1)
class MVN(Pointwise):
    """(x − mean)/(deviation + eps) per sample and channel, or per sample. Unlike torch's, eps is outside the root."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if not bottoms[0]:
            raise NetError("cannot normalise a scalar. Give it a batch of samples.")
        return [bottoms[0] + (1,) * (4 - len(bottoms[0]))]  # Caffe's top has four axes.

    def forward(self, x: Tensor) -> Tensor:
        rows = x.float().reshape(*x.shape[: 1 if self.param.across_channels else 2], -1)
        centred = rows - rows.mean(-1, keepdim=True)
        if self.param.normalize_variance:
            deviation = guarded_root(centred.square().mean(-1, keepdim=True), self.param.eps)
            centred = centred / (deviation + self.param.eps)
        return centred.reshape(self.shapes(tuple(x.shape))[0])


@register("LRN", bottoms=1, tops=1)
class LRN(Pointwise):
    """x·(k + `alpha`·mean of x²)^−`beta`, over `local_size` channels; or within a channel over a square, with k = 1."""

    def setup(self, *bottoms: Shape) -> None:
        if self.param.local_size % 2 == 0:
            raise NetError(f"has local_size {self.param.local_size}. Make it odd.")

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [map_shape(bottoms[0])]

    def forward(self, x: Tensor) -> Tensor:
        size, squares = self.param.local_size, x * x
        if self.param.norm_region == self.param.WITHIN_CHANNEL:
            base = 1 + self.param.alpha * F.avg_pool2d(F.pad(squares, [size // 2] * 4), size, stride=1)
        else:
            base = self.param.k + self.param.alpha / size * _NeighbourSum.apply(squares, size // 2)
        return x * torch.exp(-self.param.beta * base.log())  # Several times faster than `pow`.


def guarded_root(x: Tensor, eps: float) -> Tensor:
    """√x, with Caffe's gradient 1/(2(√x + eps)), which stays finite at 0."""
    root = x.detach().sqrt()
    return root + (x - x.detach()) / (2 * (root + eps))


class _NeighbourSum(torch.autograd.Function):
    """Each channel plus those within `reach` of it. The sum is its own transpose, which autograd cannot know."""

    @staticmethod
    def forward(context: Any, x: Tensor, reach: int) -> Tensor:
        context.reach = reach
        if not (reach := min(reach, x.shape[1] - 1)):
            return x.clone()
        padded = F.pad(x, (0, 0, 0, 0, reach, reach))
        first, second, *others = (padded.narrow(1, start, x.shape[1]) for start in range(2 * reach + 1))
        total = first + second
        for other in others:
            total += other
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _NeighbourSum.apply(gradients[0], context.reach), None
