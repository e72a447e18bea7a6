"""A layer's stored arrays, and values that are worked out from them."""

import operator
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from recaffe.layers.internals import base_of, version_of

DUST = 1e-15

_LENT: weakref.WeakValueDictionary[int, "Blob"] = weakref.WeakValueDictionary()


class Blob(nn.Parameter):
    """One array of a layer, with the multipliers that the solver applies to it."""

    lr_mult = 1.0
    decay_mult = 1.0
    takes_muon = True
    factors: list[tuple[Tensor, Tensor]] | None = None
    """While a solver collects gradients: pairs whose products aᵀ·b are part of this blob's, beside `grad`."""
    _host: Tensor | None = None
    _lent: weakref.ref[np.ndarray]

    def lend(self) -> np.ndarray:
        """A writable array of the values. The blob counts as changed while that array, or a view of it, lives."""
        if self._host is None:
            self.data = self.data.contiguous()  # Otherwise a write through `reshape` or `ravel` would go to a copy.
            self._host, _LENT[id(self)] = self.data.cpu(), self
        elif (array := self._lent()) is not None:
            return array
        array = self._host.numpy()
        self._lent = weakref.ref(array)
        return array

    @property
    def is_lent(self) -> bool:
        return self._host is not None

    def take_writes(self) -> None:
        """Before the blob is used: accounts for writes to a lent array, which torch cannot see."""
        if self._host is not None:
            if not self.is_cpu:
                self.data.copy_(self._host)
            torch.autograd.graph.increment_version(self)
            if self._lent() is None:
                self._take_back()

    def show_writes(self) -> None:
        """After the blob has changed: refreshes a lent array that is a copy of GPU memory."""
        if self._host is not None and not self.is_cpu:
            self._host.copy_(self.data)

    def add_factors(self, a: Tensor, b: Tensor) -> bool:
        """Takes aᵀ·b as a term of the gradient, if a solver collects factors and they are far smaller than it."""
        if self.factors is None:
            return False
        fits = sum(x.numel() for pair in [*self.factors, (a, b)] for x in pair) < self.numel() // 2
        if fits:
            self.factors.append((a, b.clone()))  # b may be an input that its owner writes to before the update.
        return fits

    def assign(self, values: np.ndarray | Tensor) -> None:
        """Takes the values in row-major order, whatever their shape."""
        if isinstance(values, np.ndarray):
            values = torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
        with torch.no_grad():
            self.copy_(values.reshape(self.shape))
        self.show_writes()

    def reshape_in_place(self, shape: Sequence[int]) -> None:
        if self.shape != tuple(shape):
            self.take_writes()
            self.data = self.data.reshape(*shape)
            self._take_back()

    def read(self) -> np.ndarray:
        """For reading at once. It may share the blob's memory."""
        self.take_writes()
        return self.detach().cpu().numpy()

    def _take_back(self) -> None:
        self._host = None
        _LENT.pop(id(self), None)


def lent(blobs: Sequence[Blob]) -> list[Blob]:
    """Those of which the user may hold an array. In a small net, asking each would take as long as the pass."""
    return [blob for blob in blobs if blob.is_lent] if _LENT else []


def without_dust(weights: Tensor) -> Tensor:
    """Zeros for the weights that decay has left just above it. Their products are denormal numbers, over
    which some processors take a hundred times as long."""
    return weights.detach().masked_fill(weights.abs() < DUST, 0)


def as_matrix(x: Tensor) -> Tensor:
    """A view with one row per index of the first axis, in the order of memory: x is contiguous or channels-last."""
    columns = x.numel() // len(x)
    return x.as_strided((len(x), columns), (columns, 1))


def owner_of(blob: Tensor) -> Blob:
    """The Blob behind one of a layer's blobs, which is a mere view if it is shared under another shape."""
    return blob if isinstance(blob, Blob) else base_of(blob)


class Derived[T]:
    """A function of some blobs, such as folded weights, that is computed again only after one of them has changed."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._blobs: Sequence[Tensor] = ()
        self._versions: list[int] | None = None

    def of(self, blobs: Sequence[Tensor]) -> T:
        """The list itself must not change between calls."""
        versions = list(map(version_of, blobs))
        if versions != self._versions or not (blobs is self._blobs or all(map(operator.is_, blobs, self._blobs))):
            with torch.no_grad():
                self._value = self._compute()
            self._blobs, self._versions = blobs, versions
        return self._value
