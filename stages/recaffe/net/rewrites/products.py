"""Matrix products, by the library that is faster on this processor.

Torch gives float32 products to MKL, which leaves AMD's AVX-512 unused. It gives them to oneDNN, which is twice as fast
there, only together with leave to round to bfloat16. oneDNN takes that leave only where it has Intel's AMX. It is a
setting of the whole process, so in another's process we call oneDNN ourselves, which costs a copy.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

from recaffe import process
from recaffe.layers.internals import cpu_has_amx, cpu_has_bfloat16, onednn_product

THIN = 8
"""With a shorter side, memory sets the pace, and MKL is faster."""

_SETTING = threading.Lock()


def product(a: Tensor, b: Tensor, onto: Tensor | None = None) -> Tensor:
    """a @ b, of two matrices or two stacks of them. With `onto`, it is added to that in place."""
    suits = a.is_cpu and min(*a.shape[-2:], b.shape[-1]) >= THIN and cpu_has_bfloat16() and not cpu_has_amx()
    if suits and not process.is_ours() and onto is None and a.dtype == torch.float32:
        return onednn_product(a, b) if a.ndim == 2 else torch.stack(list(map(onednn_product, a, b)))
    with _in_onednn() if suits and process.is_ours() and _onednn_keeps_float32() else nullcontext():
        if onto is None:
            return a @ b
        return onto.addmm_(a, b) if onto.ndim == 2 else onto.baddbmm_(a, b)


@contextmanager
def _in_onednn() -> Iterator[None]:
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with _SETTING:
        before, settings.fp32_precision = settings.fp32_precision, "bf16"
        try:
            yield
        finally:
            settings.fp32_precision = before


@cache
def _onednn_keeps_float32() -> bool:
    """No release promises that it does, so this tries a product that any rounding would change."""
    x = torch.full((256, 256), 1 + 2**-23, dtype=torch.float32, device="cpu")
    with _in_onednn(), torch.autocast("cpu", enabled=False):
        return torch.equal(x @ x.new_ones(len(x)).diag(), x)
