"""The recent losses of a run."""

import math
from collections import deque
from collections.abc import Iterable

import torch
from torch import Tensor

from recaffe.errors import TrainingError

GPU_LAG = 20
"""Iterations that a GPU may run ahead, because reading a value from it waits for all its work."""


class LossWindow:
    def __init__(self, length: int) -> None:
        self._read: deque[float] = deque(maxlen=length)
        self._unread: list[tuple[int, Tensor]] = []

    def add(self, iteration: int, loss: Tensor) -> None:
        self._unread.append((iteration, loss))
        if loss.is_cpu or len(self._unread) >= GPU_LAG:
            self.values()

    def refill(self, losses: Iterable[float]) -> None:
        self._read.extend(losses)

    def values(self) -> deque[float]:
        """The window, oldest first. Raises if a loss was not finite."""
        unread, self._unread = self._unread, []
        losses = torch.stack([loss for _, loss in unread]).tolist() if unread else []
        for (iteration, _), loss in zip(unread, losses, strict=True):
            if not math.isfinite(loss):
                raise TrainingError(
                    f"The loss is {loss} at iteration {iteration}, so training has stopped without a model. "
                    "Lower base_lr or set clip_gradients, and check the data and labels."
                )
            self._read.append(loss)
        return self._read

    def mean(self) -> float:
        """NaN before the first iteration."""
        values = self.values()
        return sum(values) / len(values) if values else math.nan
