"""Choosing the device and the precision, and setting the process up for them."""

import ctypes
import logging
import os
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from recaffe import process
from recaffe.errors import ConfigError
from recaffe.layers.internals import cpu_has_bfloat16
from recaffe.net.config import check_device, check_precision
from recaffe.net.gpus import gpu_count, gpu_fault


def choose_device(name: str = "auto", for_long: bool = False) -> torch.device:
    """`auto` and `cuda` mean this process's GPU, which under torchrun is its own.

    If there is one that torch cannot use, `auto` takes the CPU with a warning, unless the work is `for_long`.
    """
    check_device(name)
    if name == "cpu":
        return torch.device("cpu")
    count = gpu_count()
    index = int(name.partition(":")[2] or (torch.cuda.current_device() if count else 0))
    if fault := gpu_fault(index):
        if for_long or name != "auto":
            raise ConfigError(f"{fault}\nTo go on without the GPU, choose the device cpu.")
        logging.getLogger("recaffe").warning(f"{fault}\nRunning on the CPU.")
    elif index < count:
        return torch.device("cuda", index)
    elif name != "auto":
        raise ConfigError(f'The device is "{name}", but torch finds {count} GPUs. Choose auto or cpu.')
    return torch.device("cpu")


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
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return cpu_has_bfloat16()


def prepare_process(device: torch.device) -> None:
    """Before a pass: sets the process up for it, if the process is ours."""
    if process.is_ours():
        (make_gpu_exact if device.type == "cuda" else _keep_freed_memory)()


def make_gpu_exact() -> None:
    """On a GPU, TF32 keeps 10 bits of each factor, which is not Caffe's float32. And some of cuDNN's kernels add
    in whatever order their threads come, so that no run would repeat."""
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = False, True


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
