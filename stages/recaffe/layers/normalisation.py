"""Layers that standardise their input."""

import torch
from torch import Tensor

from recaffe.layers.layer import BlobSpec, Pointwise, Shape
from recaffe.layers.registry import register


@register("BatchNorm", bottoms=1, tops=1)
class BatchNorm(Pointwise):
    """(x − mean)/√(variance + eps) per channel. The blobs are decaying sums of means, of variances and of ones."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        given = self.param.HasField("use_global_stats")
        self.uses_stored_statistics = self.param.use_global_stats if given else not self.training
        channels = bottoms[0][1]
        return [BlobSpec(shape, learnable=False) for shape in ((channels,), (channels,), (1,))]

    def stored_statistics(self) -> tuple[Tensor, Tensor]:
        means, variances, count = self.blobs
        share = torch.where(count == 0, 0, 1 / count)
        return means * share, variances * share

    def forward(self, x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
        """`scale` and `shift` let a Scale layer that follows run in the same pass."""
        if self.uses_stored_statistics:
            return torch.batch_norm(x, scale, shift, *self.stored_statistics(), False, 0, self.param.eps, True)
        # With a momentum of 1, torch leaves this batch's mean and unbiased variance in the buffers.
        mean, variance = torch.zeros_like(self.blobs[0]), torch.zeros_like(self.blobs[1])
        y = torch.batch_norm(x, scale, shift, mean, variance, True, 1, self.param.eps, True)
        with torch.no_grad():
            news = mean, variance if x.numel() > len(mean) else 0, 1
            for blob, new in zip(self.blobs, news, strict=True):
                blob.mul_(self.param.moving_average_fraction).add_(new)
        return y
