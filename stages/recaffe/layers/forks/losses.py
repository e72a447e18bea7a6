"""The forks' losses for unbalanced classes, and DeepLab's measure."""

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError
from recaffe.layers.classification import Labelled, SoftmaxWithLoss
from recaffe.layers.layer import Shape
from recaffe.layers.losses import SigmoidCrossEntropyLoss
from recaffe.layers.registry import register


@register("WeightedSoftmaxWithLoss", bottoms=2, tops=range(1, 3), options="softmax_param")
class WeightedSoftmaxWithLoss(SoftmaxWithLoss):
    """SegNet's: each pixel counts by its class's weight. The divisor still counts pixels, and not their weights."""

    def setup(self, *bottoms: Shape) -> None:
        super().setup(*bottoms)
        weights, classes = list(self.spec.loss_param.class_weighting), bottoms[0][self.class_axis]
        if len(weights) != classes:
            raise NetError(f"has {len(weights)} of class_weighting for {classes} classes. Give one for each.")
        self.class_weights = torch.tensor(weights, device=self.context.device)

    def weighted(self, losses: Tensor, targets: Tensor) -> Tensor:
        return losses * self.class_weights[targets.clamp(min=0)]


@register("BalancedSigmoidCrossEntropyLoss", bottoms=2, tops=1)
class BalancedSigmoidCrossEntropyLoss(SigmoidCrossEntropyLoss):
    """HED's. In each image, a 1 counts by the share of 0s, and a 0 by the share of 1s. Other targets do not count."""

    def forward(self, x: Tensor, targets: Tensor) -> Tensor:
        x, targets = x.float().reshape(len(x), -1), targets.detach().float().reshape(len(x), -1)
        is_one, is_zero = targets == 1, targets == 0
        ones, zeros = is_one.sum(1, keepdim=True), is_zero.sum(1, keepdim=True)
        weights = (is_one * zeros + is_zero * ones) / (ones + zeros).clamp(min=1)
        return F.binary_cross_entropy_with_logits(x, targets, weights, reduction="sum") / len(x)


@register("SegAccuracy", bottoms=2, tops=1)
class SegAccuracy(Labelled):
    """Pixel accuracy, the mean recall of the classes in the labels, and the mean IU, in which an absent class is 1.

    Ties go to the higher class. Without `reset`, the counts go on from pass to pass.
    """

    is_loss = False
    _counts: Tensor | None = None

    @property
    def stateful(self) -> bool:  # type: ignore[override]
        return not self.param.reset

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        super().shapes(*bottoms)
        return [(1, 1, 1, 3)]

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor:
        classes, targets = scores.shape[1], labels.long().flatten()
        counted = ~torch.isin(targets, targets.new_tensor(list(self.param.ignore_label)))
        targets = self.checked(targets * counted, classes)
        predicted = classes - 1 - scores.detach().flip(1).argmax(1).flatten()
        counts = targets.new_zeros(classes**2).index_add_(0, targets * classes + predicted, counted.long())
        if self.stateful:
            counts = self._counts = counts if self._counts is None else counts + self._counts
        matrix = counts.view(classes, classes).double()
        right, true = matrix.diagonal(), matrix.sum(1)
        either = true + matrix.sum(0) - right
        recall = (right / true.clamp(min=1)).sum() / true.count_nonzero().clamp(min=1)
        mean_iu = torch.where(either > 0, right / either.clamp(min=1), 1).mean()
        return torch.stack([right.sum() / true.sum().clamp(min=1), recall, mean_iu]).float().view(1, 1, 1, 3)
