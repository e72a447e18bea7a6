"""Losses that compare two blobs value by value."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.layers.classification import ignore_label_of, normaliser
from recaffe.layers.layer import Layer, Shape
from recaffe.layers.normalisation import guarded_root
from recaffe.layers.registry import register


class Comparing(Layer):
    """The first two bottoms have the same samples and as many values in each, in any shape."""

    is_loss = True
    label_bottom: int | None = 1

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        first, second = bottoms[:2]
        if not first or first[:1] != second[:1] or math.prod(first) != math.prod(second):
            raise NetError(
                f"cannot compare {shape_text(first)} with {shape_text(second)}. Give both the same batch and size."
            )
        return [()]


@register("EuclideanLoss", bottoms=2, tops=1)
class EuclideanLoss(Comparing):
    """Σ(a − b)²/2 per sample."""

    label_bottom = None

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return (a.float() - b.reshape(a.shape)).square().sum() / (2 * len(a))


@register("SigmoidCrossEntropyLoss", bottoms=2, tops=1)
class SigmoidCrossEntropyLoss(Comparing):
    """Σ −t·ln σ(x) − (1 − t)·ln(1 − σ(x)), over the normaliser of `loss_param`, which here defaults to the batch."""

    def forward(self, x: Tensor, targets: Tensor) -> Tensor:
        param, targets = self.spec.loss_param, targets.detach().float().reshape(x.shape)
        ignored = ignore_label_of(param)
        counted = torch.ones_like(targets) if ignored is None else (targets.trunc() != ignored).float()
        total = F.binary_cross_entropy_with_logits(x.float(), targets, counted, reduction="sum")
        return total / normaliser(param, len(x), counted, default="BATCH_SIZE")


@register("ContrastiveLoss", bottoms=3, tops=1)
class ContrastiveLoss(Comparing):
    """Half the mean of d² for pairs that the third bottom calls similar, and of max(`margin` − d, 0)² for the others.

    d is the distance between a pair. `legacy_version` has max(`margin` − d², 0) for the others.
    """

    label_bottom = 2

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if bottoms[0][:1] != (math.prod(bottoms[2]),):
            raise NetError(f"has {shape_text(bottoms[2])} labels for {shape_text(bottoms[0])}. Give each pair one.")
        return super().shapes(*bottoms)

    def forward(self, a: Tensor, b: Tensor, similar: Tensor) -> Tensor:
        squared = (a.float() - b.reshape(a.shape)).reshape(len(a), -1).square().sum(1)
        if self.param.legacy_version:
            apart = torch.relu(self.param.margin - squared)
        else:
            apart = torch.relu(self.param.margin - guarded_root(squared, 1e-4)).square()
        return torch.where(similar.flatten().long() != 0, squared, apart).mean() / 2
