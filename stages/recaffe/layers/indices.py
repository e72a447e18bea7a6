"""Refusing labels and other indices that are out of range. Caffe would read a neighbour's memory."""

import torch
from torch import Tensor

from recaffe.errors import DataError


class IndexCheck:
    """Returns indices that are safe to use. A GPU that trains is never waited for: its error comes one pass late."""

    def __init__(self, kind: str, remedy: str) -> None:
        self._kind, self._remedy = kind, remedy
        self._pending: tuple[torch.cuda.Event, Tensor, int] | None = None

    def __call__(self, indices: Tensor, count: int, training: bool) -> Tensor:
        if not indices.numel() or not has_values(indices):
            return indices
        extremes = torch.stack(indices.aminmax())
        if not (indices.is_cuda and training):
            self._judge(extremes, count)
            return indices
        if self._pending:
            (copied, earlier, earlier_count), self._pending = self._pending, None
            copied.synchronize()
            self._judge(earlier, earlier_count)
        on_host = extremes.to("cpu", non_blocking=True)
        self._pending = torch.cuda.current_stream(indices.device).record_event(), on_host, count
        return indices.clamp(0, count - 1)

    def _judge(self, extremes: Tensor, count: int) -> None:
        lowest, highest = extremes.tolist()
        if lowest < 0 or highest >= count:
            found = highest if highest >= count else lowest
            shown = "NaN or infinity" if abs(found) >= 2**62 else found
            raise DataError(f"found the {self._kind} {shown}, and expected 0 to {count - 1}. {self._remedy}")


def has_values(x: Tensor) -> bool:
    """False while only shapes are worked out, as in an export."""
    return not x.is_meta and not torch.compiler.is_compiling()
