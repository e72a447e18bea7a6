"""Refusing labels and other indices that are out of range. Caffe would read a neighbour's memory."""

import torch
from torch import Tensor

from recaffe.errors import DataError


class IndexCheck:
    """Returns indices that are safe to use."""

    defers = False
    """Set it to leave the verdict to `settle`, since reading a value from a GPU waits for all its work."""

    def __init__(self, kind: str, remedy: str) -> None:
        self._kind, self._remedy = kind, remedy
        self._extremes: Tensor | None = None

    def __call__(self, indices: Tensor, count: int) -> Tensor:
        if not indices.numel() or indices.is_meta or torch.compiler.is_compiling():
            return indices
        lowest, highest = indices.aminmax()
        if not self.defers:
            self._judge(int(lowest), int(highest), count)
            return indices
        if self._extremes is None:
            self._extremes = indices.new_zeros(2)
        self._extremes[0].clamp_(max=lowest)
        self._extremes[1].clamp_(min=highest - count + 1)  # The count may be a batch's size, and change.
        self._count = count
        return indices.clamp(0, count - 1)

    def settle(self) -> None:
        """Judges all the indices that were deferred."""
        if self._extremes is not None:
            lowest, excess = self._extremes.tolist()
            self._extremes.zero_()
            self._judge(lowest, self._count - 1 + excess, self._count)

    def _judge(self, lowest: int, highest: int, count: int) -> None:
        if lowest < 0 or highest >= count:
            found = highest if highest >= count else lowest
            shown = "NaN or infinity" if abs(found) >= 2**62 else found
            raise DataError(f"found the {self._kind} {shown}, and expected 0 to {count - 1}. {self._remedy}")
