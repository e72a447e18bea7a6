"""The update rules. Each changes a group of weights, and their history, in place."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from recaffe.formats import schema
from recaffe.layers.blob import Blob, as_matrix
from recaffe.layers.internals import divide_each, fused_adam, fused_adamw, fused_sgd, move_each
from recaffe.solver.orthogonal import orthogonalisers

MUON_OUTPUTS = range(16, 129)
"""Fewer are a classifier's, as a rule. More cost more to orthogonalise, and scored no better."""


@dataclass
class Group:
    """Blobs with the same multipliers. A weight, its gradient and its history have one memory layout."""

    weights: list[Tensor]
    gradients: list[Tensor]
    history: list[list[Tensor]]
    """One list for each kind of history that the rule keeps."""
    divisor: Tensor
    """What the gradients have yet to be divided by, for clipping and `iter_size`."""
    rate: float
    decay: float
    """Of the L2 kind, and yet to be added."""
    iteration: int

    def each(self) -> "zip[tuple[Tensor, ...]]":
        """(w, g, history…) for each blob, with g complete. The fused rules complete it in their own single pass."""
        for w, g in zip(self.weights, self.gradients, strict=True):
            g.div_(self.divisor).add_(w, alpha=self.decay)
        return zip(self.weights, self.gradients, *self.history, strict=True)

    def only(self, wanted: Callable[[Tensor], bool]) -> "Group":
        chosen = [wanted(w) for w in self.weights]
        weights, gradients, *history = (
            list(compress(kind, chosen)) for kind in (self.weights, self.gradients, *self.history)
        )
        return replace(self, weights=weights, gradients=gradients, history=history)


def sgd(group: Group, param: schema.SolverParameter) -> None:
    """h ← μh + a·g; w ← w − h.

    Torch's kernel applies its rate outside h, so ours goes into the gradient's scale and the decay instead.
    """
    fused_sgd(
        group.weights,
        group.gradients,
        group.history[0],
        grad_scale=group.divisor / group.rate,
        weight_decay=group.decay * group.rate,
        momentum=param.momentum or sys.float_info.min,  # Zero in float32. At a true zero the kernel keeps no history.
        lr=1,
        dampening=0,
        nesterov=False,
        maximize=False,
        is_first_step=False,
    )


def nesterov(group: Group, param: schema.SolverParameter) -> None:
    """h ← μh + a·g; w ← w − μh − a·g."""
    for w, g, h in group.each():
        h.mul_(param.momentum).add_(g, alpha=group.rate)
        w.sub_(h, alpha=param.momentum).sub_(g, alpha=group.rate)


def adagrad(group: Group, param: schema.SolverParameter) -> None:
    """h ← h + g²; w ← w − a·g/(√h + δ)."""
    for w, g, h in group.each():
        h.addcmul_(g, g)
        w.addcdiv_(g, h.sqrt().add_(param.delta), value=-group.rate)


def rmsprop(group: Group, param: schema.SolverParameter) -> None:
    """h ← ρh + (1 − ρ)g²; w ← w − a·g/(√h + δ)."""
    for w, g, h in group.each():
        h.mul_(param.rms_decay).addcmul_(g, g, value=1 - param.rms_decay)
        w.addcdiv_(g, h.sqrt().add_(param.delta), value=-group.rate)


def adadelta(group: Group, param: schema.SolverParameter) -> None:
    """h ← μh + (1 − μ)g²; d = g·√((v + δ)/(h + δ)); v ← μv + (1 − μ)d²; w ← w − a·d."""
    for w, g, h, v in group.each():
        h.mul_(param.momentum).addcmul_(g, g, value=1 - param.momentum)
        d = g * ((v + param.delta) / (h + param.delta)).sqrt_()
        v.mul_(param.momentum).addcmul_(d, d, value=1 - param.momentum)
        w.sub_(d, alpha=group.rate)


def adam(group: Group, param: schema.SolverParameter, kernel: Callable[..., None] = fused_adam) -> None:
    """m ← μm + (1 − μ)g; v ← βv + (1 − β)g²; w ← w − a·√(1 − βᵗ)/(1 − μᵗ)·m/(√v + δ).

    Caffe adds δ before it corrects v's bias and torch after, so torch's epsilon is δ corrected too.
    """
    t = group.iteration + 1
    kernel(
        group.weights,
        group.gradients,
        *group.history,
        [],
        [torch.full_like(group.divisor, t)] * len(group.weights),
        grad_scale=group.divisor,
        weight_decay=group.decay,
        lr=group.rate,
        beta1=param.momentum,
        beta2=param.momentum2,
        eps=param.delta / math.sqrt(1 - param.momentum2**t),
        amsgrad=False,
        maximize=False,
    )


def adamw(group: Group, param: schema.SolverParameter) -> None:
    """Adam with the decay kept out of g: w ← w − a·decay·w."""
    adam(group, param, fused_adamw)


def muon(group: Group, param: schema.SolverParameter) -> None:
    """h ← μh + (1 − μ)g; d = μh + (1 − μ)g, orthogonalised; w ← w − a·decay·w − a·0.2·√(d's longer side)·d.

    That is for narrow convolutions, with one row for each output. The factor gives d the size of a typical step of
    AdamW, which updates all other blobs.
    """
    if (others := group.only(lambda w: not is_narrow_convolution(w))).weights:
        adamw(others, param)
    if not (narrow := group.only(is_narrow_convolution)).weights:
        return
    weights, directions, history = narrow.weights, narrow.gradients, narrow.history[0]
    divide_each(directions, group.divisor)
    move_each(history, directions, 1 - param.momentum)
    move_each(directions, history, param.momentum)
    by_rows = defaultdict(list)
    for w, d in zip(map(_wide_matrix, weights), map(_wide_matrix, directions), strict=True):
        by_rows[len(w)].append((w, d))
    for pairs in by_rows.values():
        for (w, d), factor in zip(pairs, orthogonalisers([d for _, d in pairs]), strict=True):
            w.addmm_(factor, d, beta=1 - group.rate * group.decay, alpha=-group.rate * 0.2 * math.sqrt(d.shape[1]))


def _wide_matrix(x: Tensor) -> Tensor:
    matrix = as_matrix(x)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


def is_narrow_convolution(weights: Tensor) -> bool:
    return isinstance(weights, Blob) and weights.takes_muon and weights.ndim == 4 and len(weights) in MUON_OUTPUTS


class Rule(NamedTuple):
    apply: Callable[[Group, schema.SolverParameter], None]
    histories: int
    has_momentum: bool = True
    needs_whole: Callable[[Tensor], bool] = lambda weights: False
    """Whether it cannot update this blob a few rows at a time."""


RULES = {
    "SGD": Rule(sgd, 1),
    "Nesterov": Rule(nesterov, 1),
    "AdaGrad": Rule(adagrad, 1, has_momentum=False),
    "RMSProp": Rule(rmsprop, 1, has_momentum=False),
    "AdaDelta": Rule(adadelta, 2),
    "Adam": Rule(adam, 2),
    "AdamW": Rule(adamw, 2),
    "Muon": Rule(muon, 2, needs_whole=is_narrow_convolution),
}
