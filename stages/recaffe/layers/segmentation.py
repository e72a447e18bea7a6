"""Our own layers, for training a segmentation net. They never stand in a deploy net."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor, distributed

from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.data.batches.cache import Cache
from recaffe.data.batches.order import Order
from recaffe.data.batches.sampling import Sampler
from recaffe.data.dataset import Dataset
from recaffe.data.folds import with_fold
from recaffe.data.inputs import CHANNELS, InputDescription
from recaffe.data.parallel import worker_count
from recaffe.errors import NetError, shape_text, suggestion
from recaffe.layers.classification import normalisation
from recaffe.layers.feeding import Batch, Feeding
from recaffe.layers.layer import Layer, Shape, Tops
from recaffe.layers.preprocessing import Preprocessing
from recaffe.layers.registry import register
from recaffe.layers.transfer import exchanging


@register("SegmentationData", bottoms=0, tops=2)
class SegmentationData(Feeding):
    """Augmented images (N×C×H×W, less the mean) and their labels (N×1×H×W). The ranks share out each global batch."""

    has_epochs = False

    def setup(self, *bottoms: Shape) -> None:
        param, context = self.param, self.context
        dataset = with_fold(Dataset(param.source), param.folds, param.fold)
        if param.split not in dataset.splits:
            raise NetError(f'reads the split "{param.split}". {suggestion(param.split, dataset.splits)}')
        split = dataset.splits[param.split]
        channels = len(dataset.bands.order) if dataset.bands else CHANNELS
        if len(param.mean_value) not in (0, channels):
            raise NetError(f"has {len(param.mean_value)} mean values for {channels} channels. Give one for each.")
        mean = list(param.mean_value) or [0] * channels
        described = InputDescription(mean, param.size_multiple, dataset.bands, max(param.downscale, 1))
        keys = {key.name for key in fields(AugmentConfig)}
        augment = AugmentConfig(**{key.name: value for key, value in param.ListFields() if key.name in keys})
        cache = Cache(param.cache_megabytes << 20, dataset.folder.parent)  # The system's folder may lie in memory.
        self.sampler = Sampler(split, augment, described, dataset.ignore_label, cache)
        self.preprocessing = Preprocessing(described, context.device)
        self.runs = (len(split),)
        self.workers = param.workers if param.HasField("workers") else max(worker_count() // context.ranks, 2)
        side = described.padded(augment.crop_size or 0)
        self.first_size = (side, side) if side else self.sampler.batch(context.seed, [0])[1].shape[1:]

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [self.sampler.described.shape(self.batch_size, *self.first_size), (self.batch_size, 1, *self.first_size)]

    def batch(self, order: Order, step: int) -> Batch:
        return self.sampler.batch(order.seed[0], order.positions(step).tolist())

    def forward(self) -> Tops:
        images, labels = super().forward()
        return self.preprocessing.centred(images.permute(0, 3, 1, 2)), labels.float().unsqueeze(1)


@register("SegmentationLoss", bottoms=2, tops=1)
class SegmentationLoss(Layer):
    """Σ −w·(1 − p)^γ·ln p over the labelled pixels, plus `dice_weight` × (1 − the mean Dice of the classes present).

    p is the softmax of the true class, and w its weight. The sum is divided as `loss_param` says, where VALID means
    by Σw. All sums run over all ranks, so several processes compute what one would with their batches joined.
    """

    is_loss, label_bottom = True, 1
    own_loss: Callable[[Tensor, Tensor], Tensor] | None = None
    """In the place of all that."""

    def setup(self, *bottoms: Shape) -> None:
        classes = bottoms[0][1]
        weights = list(self.param.class_weight) or [1.0] * classes
        if len(weights) != classes:
            raise NetError(f"has {len(weights)} class weights for {classes} classes. Give one for each.")
        self.class_weights = torch.tensor(weights, device=self.context.device)
        options = self.spec.loss_param
        self.normalisation = normalisation(options)
        self.ignore_label = options.ignore_label if options.HasField("ignore_label") else -1

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        scores, labels = bottoms
        if labels != (scores[0], 1, *scores[2:]):
            raise NetError(
                f"has scores of {shape_text(scores)} for labels of {shape_text(labels)}. Make their sizes equal."
            )
        return [()]

    def forward(self, scores: Tensor, labels: Tensor) -> Tensor:
        if self.own_loss:
            return self.own_loss(scores, labels)
        labelled = (labels != self.ignore_label).float()
        truth = (labels * labelled).long()
        log_p, predicted = _SoftmaxSummary.apply(scores.float(), truth, labelled)
        weights = self.class_weights[truth] * labelled
        focus = (1 - log_p.exp()).clamp(min=1e-12) ** self.param.focal_gamma if self.param.focal_gamma else 1
        sums = -(weights * focus * log_p).sum(), weights.sum(), weights.new_full((), weights.numel())
        entropy, weight, pixels = self._over_ranks(*sums)
        images = len(scores) * self.context.ranks if self.normalisation == "BATCH_SIZE" else 1
        loss = entropy / {"VALID": weight.clamp(min=1e-12), "FULL": pixels}.get(self.normalisation, images)
        if not self.param.dice_weight:
            return loss

        def per_class(x: Tensor) -> Tensor:
            """In float64, as it adds one by one. Each column has sums of its own, or a GPU's threads would queue."""
            zeros = x.new_zeros(len(self.class_weights), x.shape[-1], dtype=torch.float64)
            return zeros.scatter_add(0, truth.flatten(0, -2), x.flatten(0, -2).double()).sum(1).float()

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
