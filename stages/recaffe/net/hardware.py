"""Choosing the device and the precision, and setting the process up for them."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from recaffe import process
from recaffe.errors import ConfigError
from recaffe.layers.internals import cpu_has_bfloat16
from recaffe.net.config import check_device, check_precision


def choose_device(name: str = "auto") -> torch.device:
    """`auto` and `cuda` mean this process's GPU, which under torchrun is its own."""
    check_device(name)
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not count):
        return torch.device("cpu")
    if int(name.partition(":")[2] or 0) >= count:
        raise ConfigError(f'The device is "{name}", but torch finds {count} GPUs. Choose auto or cpu.')
    return torch.device(name) if ":" in name else torch.device("cuda", torch.cuda.current_device())


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    check_precision(name)
    return torch.bfloat16 if name == "bfloat16" or (name == "auto" and has_bfloat16(device)) else torch.float32


def computing_in(precision: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    return nullcontext() if precision == torch.float32 else torch.autocast(device.type, precision)


def hardware_names(device: torch.device, precision: torch.dtype) -> dict[str, str]:
    """The values of the two settings that ask for these."""
    return {"device": device.type, "precision": str(precision).removeprefix("torch.")}


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return cpu_has_bfloat16()


def prepare_process(device: torch.device) -> None:
    """Before a pass: sets the process up for it, if the process is ours."""
    if process.is_ours():
        (use_true_float32 if device.type == "cuda" else _keep_freed_memory)()


def use_true_float32() -> None:
    """On a GPU, TF32 keeps 10 bits of each factor, which is not Caffe's float32."""
    torch.backends.cudnn.allow_tf32 = False


@cache
def _keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each large tensor goes back to the system when freed, and the next pass faults it in again.
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def keep_few_kernels() -> None:
    """For a process that trains one heavy net on images of changing size. Call it before the first pass.

    oneDNN compiles kernels for each size and keeps the last thousand. Their small allocations break up the memory that
    tensors have freed, so the heap keeps growing. A light net needs them all, and the setting cannot be undone.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")  # Torch's own cache, in front of oneDNN's.
