"""Losses and measures that compare scores for each class with labels."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.formats.blobs import read_blob
from recaffe.layers.indices import IndexCheck
from recaffe.layers.layer import Layer, Shape, Tops, axis_of
from recaffe.layers.registry import register

IGNORED = -1
"""What `Labelled.targets` puts in the place of `ignore_label`."""

# Caffe takes no logarithm of a probability below these.
_SMALLEST_SOFTMAX = torch.finfo(torch.float32).tiny
_SMALLEST_PROBABILITY = 1e-20


class Labelled(Layer):
    """Its bottoms are scores, with the classes along `class_axis`, and one label for each vector of scores."""

    is_loss, label_bottom = True, 1
    class_axis = 1
    ignore_label: int | None = None

    def setup(self, *bottoms: Shape) -> None:
        self.checked: IndexCheck = IndexCheck(
            "label", "Correct the labels, add classes with num_output, or set ignore_label."
        )

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        scores, labels = bottoms[:2]
        axis = axis_of(scores, self.class_axis)
        positions = scores[:axis] + scores[axis + 1 :]
        if math.prod(labels) != math.prod(positions):
            raise NetError(
                f"has scores of {shape_text(scores)}, which need {shape_text(positions)} labels, but its labels are "
                f"{shape_text(labels)}. Check the order of the bottoms, and their sizes."
            )
        return [()]

    def targets(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The labels as checked integers, or IGNORED, in the shape of the scores without their class axis."""
        axis = self.class_axis % scores.ndim
        targets = labels.long().reshape(scores.shape[:axis] + scores.shape[axis + 1 :])
        if self.ignore_label is None:
            return self.checked(targets, scores.shape[axis])
        ignored = targets == self.ignore_label
        checked = self.checked(targets.masked_fill(ignored, 0), scores.shape[axis])
        return checked.masked_fill(ignored, IGNORED)


class LabelledRows(Labelled):
    def shapes(self, *bottoms: Shape) -> list[Shape]:
        scores, labels = bottoms
        return super().shapes((scores[axis_of(scores, 0)], math.prod(scores[1:])), labels)


def ignore_label_of(param: schema.LossParameter | schema.AccuracyParameter) -> int | None:
    return param.ignore_label if param.HasField("ignore_label") else None


def normalisation(param: schema.LossParameter, default: str = "VALID") -> str:
    """The mode's name. `normalize` is the older way to choose it."""
    if param.HasField("normalization"):
        return param.NormalizationMode.Name(param.normalization)
    return ("VALID" if param.normalize else "BATCH_SIZE") if param.HasField("normalize") else default


def normaliser(param: schema.LossParameter, batch: int, counted: Tensor, default: str = "VALID") -> Tensor | int:
    """What a summed loss is divided by. `counted` is true for each label that is not ignored."""
    mode = normalisation(param, default)
    if mode == "VALID" and param.HasField("ignore_label"):
        return counted.sum().clamp(min=1)
    return max(1, {"BATCH_SIZE": batch, "NONE": 1}.get(mode, counted.numel()))


def capped(losses: Tensor, smallest_probability: float) -> Tensor:
    """Limits the value of each −ln p as Caffe does, and like Caffe leaves its gradient alone."""
    values = losses.detach()
    return values.clamp(max=-math.log(smallest_probability)) + (losses - values)


@register("SoftmaxWithLoss", bottoms=2, tops=range(1, 3), options="softmax_param")
class SoftmaxWithLoss(Labelled):
    """Σ −ln softmax(x)[label], over the normaliser of `loss_param`. A second top has the probabilities."""

    def setup(self, *bottoms: Shape) -> None:
        self.class_axis = axis_of(bottoms[0], self.spec.softmax_param.axis)
        self.ignore_label = ignore_label_of(self.spec.loss_param)
        super().setup(*bottoms)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [*super().shapes(*bottoms), bottoms[0]]

    def forward(self, scores: Tensor, labels: Tensor) -> Tops:
        targets = self.targets(scores, labels)
        classes_second = scores.float().movedim(self.class_axis, min(1, scores.ndim - 1))
        losses = F.cross_entropy(classes_second, targets, ignore_index=IGNORED, reduction="none")
        batch = math.prod(targets.shape[: self.class_axis])
        total = self.weighted(capped(losses, _SMALLEST_SOFTMAX), targets).sum()
        loss = total / normaliser(self.spec.loss_param, batch, targets != IGNORED)
        return loss if len(self.spec.top) == 1 else (loss, scores.detach().float().softmax(self.class_axis))

    def weighted(self, losses: Tensor, targets: Tensor) -> Tensor:
        return losses


@register("InfogainLoss", bottoms=range(2, 4), tops=range(1, 3))
class InfogainLoss(Labelled):
    """−Σ H[label, l]·ln softmax(x)[l], normalised. H is the third bottom or the blob in `source`."""

    def setup(self, *bottoms: Shape) -> None:
        self.class_axis = axis_of(bottoms[0], self.param.axis)
        self.ignore_label = ignore_label_of(self.spec.loss_param)
        if len(bottoms) == 2:
            if not self.param.source:
                raise NetError("needs its matrix: give a third bottom, or a source in infogain_loss_param.")
            self.matrix = torch.tensor(read_blob(self.param.source), device=self.context.device)
        super().setup(*bottoms)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        classes = bottoms[0][self.class_axis]
        matrix = bottoms[2] if len(bottoms) == 3 else tuple(self.matrix.shape)
        if math.prod(matrix) != classes**2:
            raise NetError(f"has {classes} classes and a matrix of {shape_text(matrix)}. Make it {classes}x{classes}.")
        return [*super().shapes(*bottoms), bottoms[0]]

    def forward(self, scores: Tensor, labels: Tensor, matrix: Tensor | None = None) -> Tops:
        targets = self.targets(scores, labels)
        counted = targets != IGNORED
        rows = (self.matrix if matrix is None else matrix.detach()).reshape(scores.shape[self.class_axis], -1)
        losses = capped(-scores.float().movedim(self.class_axis, -1).log_softmax(-1), _SMALLEST_PROBABILITY)
        total = ((losses * rows[targets]).sum(-1) * counted).sum()
        loss = total / normaliser(self.spec.loss_param, math.prod(scores.shape[: self.class_axis]), counted)
        return loss if len(self.spec.top) == 1 else (loss, scores.detach().float().softmax(self.class_axis))


@register("MultinomialLogisticLoss", bottoms=2, tops=1)
class MultinomialLogisticLoss(LabelledRows):
    """The mean of −ln p[label], where each sample holds probabilities."""

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        rows = x.float().reshape(len(x), -1)
        chosen = rows.gather(1, self.targets(rows, labels)[:, None])
        floored = chosen + (_SMALLEST_PROBABILITY - chosen.detach()).clamp(min=0)
        return -floored.log().mean()


@register("HingeLoss", bottoms=2, tops=1)
class HingeLoss(LabelledRows):
    """One against all: Σ max(0, 1 − t·x) per sample, with t = 1 for the label and −1 elsewhere. L2 squares them."""

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        rows = x.float().reshape(len(x), -1)
        is_label = torch.arange(rows.shape[1], device=x.device) == self.targets(rows, labels)[:, None]
        margins = torch.relu(1 + torch.where(is_label, -rows, rows))
        return (margins.square() if self.param.norm == self.param.L2 else margins).sum() / len(x)


@register("Accuracy", bottoms=2, tops=range(1, 3))
class Accuracy(Labelled):
    """The share of labels that are among the `top_k` scores, and as a second top the share for each class.

    Ties go to the highest index. A share of no labels is 0.
    """

    is_loss = False

    def setup(self, *bottoms: Shape) -> None:
        self.class_axis = axis_of(bottoms[0], self.param.axis)
        self.ignore_label = ignore_label_of(self.param)
        super().setup(*bottoms)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        overall, classes = super().shapes(*bottoms), bottoms[0][self.class_axis]
        if not 1 <= self.param.top_k <= classes:
            raise NetError(f"has top_k {self.param.top_k} for {classes} classes. Make it 1 to {classes}.")
        return [*overall, (classes,)]

    def forward(self, scores: Tensor, labels: Tensor) -> Tops:
        targets = self.targets(scores, labels)
        counted, classes = targets != IGNORED, targets.clamp(min=0)[..., None]
        rows = scores.detach().movedim(self.class_axis, -1)
        own = rows.gather(-1, classes)
        beaten = torch.where(torch.arange(rows.shape[-1], device=rows.device) > classes, rows < own, rows <= own)
        right = counted & (rows.shape[-1] - beaten.sum(-1) < self.param.top_k) & ~own[..., 0].isnan()
        overall = right.sum() / counted.sum().clamp(min=1)
        if len(self.spec.top) == 1:
            return overall
        zeros = overall.new_zeros(rows.shape[-1])
        hits, totals = (zeros.index_add(0, classes.flatten(), flags.flatten().float()) for flags in (right, counted))
        return overall, hits / totals.clamp(min=1)
