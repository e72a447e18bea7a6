"""The memory behind the arrays that pycaffe hands out, and what its kinds of blob have in common."""

import math
import operator
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from recaffe.errors import NetError, shape_text
from recaffe.formats.blobs import MAX_BLOB_SIZE
from recaffe.layers.layer import Shape

_CPU = torch.device("cpu")


class Buffer:
    """Float32 in main memory. As in Caffe, it moves only when it grows, so old arrays go on showing its values."""

    def __init__(self, shape: Shape = (0,)) -> None:
        self._move_to(torch.zeros(shape, dtype=torch.float32))

    @classmethod
    def of(cls, values: Tensor) -> "Buffer":
        buffer = cls.__new__(cls)
        buffer._move_to(_copied(values.detach(), _CPU))
        return buffer

    def _move_to(self, memory: Tensor) -> None:
        self._memory = self.tensor = memory
        self.shape: Shape = tuple(memory.shape)
        self._lent: weakref.ref[np.ndarray] | None = None

    @property
    def is_held(self) -> bool:
        """Whether an array of it, or a view of one, still lives."""
        return self._lent is not None and self._lent() is not None

    def array(self) -> np.ndarray:
        whole = self._lent() if self._lent else None
        if whole is None:
            whole = self._memory.numpy()
            self._lent = weakref.ref(whole)
        return whole.ravel()[: math.prod(self.shape)].reshape(self.shape)

    def copy_on(self, device: torch.device) -> Tensor:
        return _copied(self.tensor, device)

    def reshape(self, shape: Shape) -> None:
        if math.prod(shape) > self._memory.numel():
            self._move_to(torch.zeros(shape, dtype=torch.float32))
        elif shape != self.shape:
            self.shape, self.tensor = tuple(shape), self._memory.view(-1)[: math.prod(shape)].view(shape)

    def assign(self, values: Tensor) -> None:
        self.reshape(values.shape)
        self.tensor.copy_(values.detach())


class Blob:
    """Has `data` and `diff`, writable arrays of its `shape`."""

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def _legacy_size(self, axis: int) -> int:
        if len(self.shape) > 4:
            raise NetError(f"A blob of {shape_text(self.shape)} has no num, channels, height and width. Use its shape.")
        return (*self.shape, 1, 1, 1, 1)[axis]

    num, channels = property(lambda self: self._legacy_size(0)), property(lambda self: self._legacy_size(1))
    height, width = property(lambda self: self._legacy_size(2)), property(lambda self: self._legacy_size(3))


def _copied(x: Tensor, device: torch.device) -> Tensor:
    if x.device == device == _CPU and x.dtype == torch.float32 and x.is_contiguous():
        return torch.from_numpy(x.numpy().copy())  # Torch's threads would go on spinning on OpenVINO's cores.
    return x.to(device, torch.float32, copy=True, memory_format=torch.contiguous_format)


def checked_shape(sizes: Sequence[int]) -> Shape:
    """The arguments of a call to `reshape`."""
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise NetError(f"A blob cannot take the shape {sizes}. Pass whole numbers, as in reshape(*x.shape).") from None
    if min(shape, default=0) < 0 or math.prod(shape) > MAX_BLOB_SIZE:
        raise NetError(f"A blob cannot take the shape {shape}. It holds 0 to {MAX_BLOB_SIZE:,} values.")
    return shape
