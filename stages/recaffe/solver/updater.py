"""From the gradients of an iteration to new weights: clipping, decay, and the rule's history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from recaffe.errors import ConfigError, NetError, shape_text, suggestion
from recaffe.formats import schema
from recaffe.layers.blob import Blob, as_matrix
from recaffe.net.rewrites.products import product
from recaffe.solver.rules import RULES, Group


class Updater:
    def __init__(self, param: schema.SolverParameter, blobs: Sequence[Blob]) -> None:
        _check(param)
        self.param = param
        self.rule = RULES[param.type]
        self.blobs = blobs
        self.learned = [blob for blob in blobs if blob.lr_mult]
        self.history = {blob: [torch.zeros_like(blob) for _ in range(self.rule.histories)] for blob in self.learned}
        self._groups: dict[tuple[float, float], list[Blob]] = defaultdict(list)
        for blob in self.learned:
            self._groups[blob.lr_mult, blob.decay_mult].append(blob)

    def begin(self) -> None:
        """Before an iteration's passes."""
        for blob in self.learned:
            blob.grad, blob.factors = None, []

    def gradients(self) -> list[Tensor]:
        """Of the learned blobs. One that no loss reaches has zeros, and so still gets decay and momentum."""
        return [_gradient(blob) for blob in self.learned]

    def take_writes(self) -> None:
        """A script may change the weights between the passes and the update."""
        for blob in self.learned:
            blob.take_writes()

    @torch.no_grad()
    def apply(self, rate: float, iteration: int) -> None:
        """Uses up the gradients."""
        if not self.learned:
            return
        self.take_writes()
        divisor = self._divisor()
        for (lr_mult, decay_mult), blobs in self._groups.items():
            for weights, gradients, *history in self._parts(blobs):
                decay = self.param.weight_decay * decay_mult
                if self.param.regularization_type == "L1":
                    for weight, gradient in zip(weights, gradients, strict=True):
                        gradient.addcmul_(weight.sign(), divisor, value=decay)
                    decay = 0
                self.rule.apply(
                    Group(weights, gradients, history, divisor, rate * lr_mult, decay, iteration), self.param
                )
        torch.autograd.graph.increment_version(self.learned)
        for blob in self.blobs:
            blob.grad = blob.factors = None
            blob.show_writes()

    def _parts(self, blobs: list[Blob]) -> Iterator[list[list[Tensor]]]:
        """Lists of weights, of gradients and of each kind of history.

        A gradient that is all factors is made a few rows at a time, and so never has to exist whole.
        """
        whole = []
        for blob in blobs:
            if not blob.factors or blob.grad is not None or self.rule.needs_whole(blob):
                whole.append([blob, _gradient(blob), *self._history(blob)])
                continue
            a, b = _joined(blob.factors)
            weights, *history = map(as_matrix, [blob, *self._history(blob)])
            count = max(2 * len(a), 64)  # So many rows are worth reading b again.
            for rows in (slice(first, first + count) for first in range(0, len(blob), count)):
                yield [[weights[rows]], [product(a[:, rows].T, b).float()], *([kind[rows]] for kind in history)]
        if whole:
            yield [list(kind) for kind in zip(*whole, strict=True)]

    def _divisor(self) -> Tensor:
        """Caffe clips the sum of the passes' gradients, before it takes their mean."""
        divisor = torch.full((), float(self.param.iter_size), device=self.learned[0].device)
        if self.param.clip_gradients >= 0:
            norm = torch.nn.utils.get_total_norm(self.gradients())
            divisor *= torch.where(norm > self.param.clip_gradients, norm / self.param.clip_gradients, 1)
        return divisor

    def _history(self, blob: Blob) -> list[Tensor]:
        if self.history[blob][0].stride() != blob.stride():
            self.history[blob] = [torch.empty_like(blob).copy_(x.reshape(blob.shape)) for x in self.history[blob]]
        return self.history[blob]

    def stored_history(self) -> list[np.ndarray]:
        """In a solverstate's order: kind by kind, with zeros for the frozen blobs."""
        return [
            self.history[blob][kind].cpu().numpy() if blob.lr_mult else np.zeros(blob.shape, np.float32)
            for kind in range(self.rule.histories)
            for blob in self.blobs
        ]

    def check_history(self, arrays: Sequence[np.ndarray]) -> None:
        blobs = list(self.blobs) * self.rule.histories
        advice = "Resume with the net and solver type that wrote it, or start from its caffemodel alone."
        if len(arrays) != len(blobs):
            raise NetError(
                f"it has {len(arrays)} history blobs, and {self.param.type} needs {len(blobs)} for this net. {advice}"
            )
        for index, (array, blob) in enumerate(zip(arrays, blobs, strict=True)):
            if array.size != blob.numel():
                raise NetError(
                    f"history blob {index} is {shape_text(array.shape)}, not {shape_text(blob.shape)}. {advice}"
                )

    def load_history(self, arrays: Sequence[np.ndarray]) -> None:
        for index, array in enumerate(arrays):
            kind, position = divmod(index, len(self.blobs))
            if (blob := self.blobs[position]).lr_mult:
                self.history[blob][kind].copy_(torch.tensor(array).reshape(blob.shape))


def _gradient(blob: Blob) -> Tensor:
    if blob.grad is None:
        blob.grad = torch.zeros_like(blob)
    elif blob.grad.stride() != blob.stride() and not (blob.is_contiguous() and blob.grad.is_contiguous()):
        blob.grad = torch.empty_like(blob).copy_(blob.grad)
    if blob.factors:
        a, b = _joined(blob.factors)
        product(a.T.float(), b.float(), onto=as_matrix(blob.grad))
        blob.factors = []
    return blob.grad


def _joined(factors: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """One pair whose product is the sum of the pairs'."""
    a, b = zip(*factors, strict=True)
    return (torch.cat(a), torch.cat(b)) if len(factors) > 1 else factors[0]


def _check(param: schema.SolverParameter) -> None:
    if param.type not in RULES:
        raise ConfigError(f'The solver\'s type is "{param.type}". {suggestion(param.type, RULES)}')
    if param.momentum and not RULES[param.type].has_momentum:
        raise ConfigError(f"momentum is {param.momentum:g}, but {param.type} has none. Make it 0.")
    if param.regularization_type not in ("L1", "L2"):
        raise ConfigError(f'regularization_type is "{param.regularization_type}". Choose L1 or L2.')
    for setting in "momentum2", "rms_decay":
        if not 0 <= getattr(param, setting) < 1:
            raise ConfigError(f"{setting} is {getattr(param, setting):g}. Make it at least 0, and below 1.")
