"""Our own layers, for training a segmentation net. They never stand in a deploy net."""

from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.data.batches.prefetching import Prefetcher
from recaffe.data.batches.sampling import Sampler
from recaffe.data.dataset import Dataset
from recaffe.errors import NetError, suggestion
from recaffe.formats import schema
from recaffe.layers.layer import BlobSpec, Layer, Shape, Tops, shape_text
from recaffe.layers.registry import register
from recaffe.layers.transfer import exchanging, to_device


@register("SegmentationData", bottoms=0, tops=2)
class SegmentationData(Layer):
    """Augmented images (N×3×H×W, less the mean) and their labels (N×1×H×W). The ranks share out each global batch."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        param, context, dataset = self.param, self.context, Dataset(self.param.source)
        if param.split not in dataset.splits:
            raise NetError(f'reads the split "{param.split}". {suggestion(param.split, dataset.splits)}')
        mean = list(param.mean_value) or [0.0] * 3
        augment = AugmentConfig(**{field.name: getattr(param, field.name) for field in fields(AugmentConfig)})
        sampler = Sampler(
            dataset.splits[param.split], augment, (mean, dataset.ignore_label), param.cache_megabytes << 20
        )

        def make_batch(step: int) -> tuple[np.ndarray, np.ndarray]:
            first = (step * context.ranks + context.rank) * param.batch_size
            return sampler.batch(context.seed, range(first, first + param.batch_size), param.size_multiple)

        self.batches = Prefetcher(make_batch, param.workers)
        self.mean = torch.tensor(mean, device=context.device)
        side = -(-param.crop_size // param.size_multiple) * param.size_multiple
        self.first_size = (side, side) if side else sampler.batch(context.seed, [0], param.size_multiple)[1].shape[1:]
        return []

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(self.param.batch_size, channels, *self.first_size) for channels in (3, 1)]

    def forward(self) -> Tops:
        images, labels = (to_device(array, self.context.device) for array in self.batches[self.context.step])
        return (images - self.mean).permute(0, 3, 1, 2), labels.float().unsqueeze(1)


@register("SegmentationLoss", bottoms=2, tops=1)
class SegmentationLoss(Layer):
    """Σ −w·(1 − p)^γ·ln p over the labelled pixels, plus `dice_weight` × (1 − the mean Dice of the classes present).

    p is the softmax of the true class, and w its weight. The sum is divided by Σw, or without `normalize` by the number
    of images. All sums run over all ranks, so several processes compute what one would with their batches joined.
    """

    is_loss = True

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        classes = bottoms[0][1]
        weights = list(self.param.class_weight) or [1.0] * classes
        if len(weights) != classes:
            raise NetError(f"has {len(weights)} class weights for {classes} classes. Give one for each.")
        self.class_weights = torch.tensor(weights, device=self.context.device)
        options = self.spec.loss_param
        self.per_pixel = options.normalization == schema.LossParameter.VALID
        self.ignore_label = options.ignore_label if options.HasField("ignore_label") else -1
        return []

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        scores, labels = bottoms
        if labels != (scores[0], 1, *scores[2:]):
            raise NetError(
                f"has scores of {shape_text(scores)} for labels of {shape_text(labels)}. Make their sizes equal."
            )
        return [()]

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor:
        labelled = (labels != self.ignore_label).float()
        truth = (labels * labelled).long()
        log_p, predicted = _SoftmaxSummary.apply(scores.float(), truth, labelled)
        weights = self.class_weights[truth] * labelled
        focus = (1 - log_p.exp()).clamp(min=1e-12) ** self.param.focal_gamma if self.param.focal_gamma else 1
        entropy, total_weight = self._over_ranks(-(weights * focus * log_p).sum(), weights.sum())
        loss = entropy / (total_weight.clamp(min=1e-12) if self.per_pixel else len(scores) * self.context.ranks)
        if not self.param.dice_weight:
            return loss

        def per_class(x: Tensor) -> Tensor:
            zeros = torch.zeros_like(self.class_weights, dtype=torch.float64)  # It adds one by one, so float32 drifts.
            return zeros.index_add(0, truth.flatten(), x.flatten().double()).float()

        overlap, predicted, true = self._over_ranks(per_class(log_p.exp() * labelled), predicted, per_class(labelled))
        shortfall = (1 - (2 * overlap + 1) / (predicted + true + 1)) * (true > 0)
        return loss + self.param.dice_weight * shortfall.sum() / (true > 0).sum().clamp(min=1)

    def _over_ranks(self, *sums: Tensor) -> tuple[Tensor, ...]:
        """The solver averages the ranks' gradients, so each rank's own share counts `ranks` times in its gradient."""
        if self.context.ranks == 1:
            return sums
        own = torch.stack(sums)
        total = own.detach().clone()
        with exchanging():
            distributed.all_reduce(total)
        return (total + self.context.ranks * (own - own.detach())).unbind()


class _SoftmaxSummary(torch.autograd.Function):
    """All that the loss needs of the softmax p: ln p of each pixel's true class, and each class's Σp over the labelled
    pixels. Written out, the gradient takes three passes over the scores, where autograd's takes a dozen.
    """

    @staticmethod
    def forward(context: Any, scores: Tensor, truth: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor]:
        p = scores.clone(memory_format=torch.contiguous_format)  # With few classes, vectors must run along the pixels.
        p -= p.amax(1, keepdim=True)
        log_p = p.gather(1, truth)
        total = p.exp_().sum(1, keepdim=True)
        p *= labelled / total
        context.save_for_backward(p, truth)
        return log_p - total.log(), p.sum((0, 2, 3))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (p, truth), (of_log_p, of_sums) = context.saved_tensors, gradients
        expected = (of_sums.expand(len(p), 1, -1) @ p.flatten(2)).view_as(of_log_p)
        gradient = (of_sums.view(-1, 1, 1) - (expected + of_log_p)).mul_(p)
        return gradient.scatter_add_(1, truth, of_log_p), None, None
