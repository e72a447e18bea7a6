"""pycaffe's process-wide settings. A net or solver takes them when it is built."""

import random
import secrets
import warnings
from dataclasses import dataclass

import torch

from recaffe.net.gpus import gpu_count
from recaffe.net.hardware import choose_precision, make_gpu_exact
from recaffe.tools.nets import gpu_or_cpu


@dataclass
class _Settings:
    wants_gpu: bool = False
    gpu: int = 0
    precision: str = "float32"
    seeds: random.Random | None = None


_settings = _Settings()


def set_mode_cpu() -> None:
    _settings.wants_gpu = False


def set_mode_gpu() -> None:
    _settings.wants_gpu = gpu_or_cpu(_settings.gpu).type == "cuda"
    make_gpu_exact()


def set_device(device_id: int) -> None:
    if gpu_count():
        gpu_or_cpu(device_id)
    _settings.gpu = device_id


def set_precision(name: str) -> None:
    """`float32`, which gives Caffe's numbers, `bfloat16`, or `auto` for bfloat16 where the hardware has it."""
    choose_precision(name, device())
    _settings.precision = name


def set_random_seed(seed: int) -> None:
    _settings.seeds = random.Random(int(seed))


def notice_late_gpu(built_on: torch.device) -> None:
    if _settings.wants_gpu and built_on.type == "cpu":
        warnings.warn(
            "This net was built before set_mode_gpu(), so it stays on the CPU. Build it afterwards.", stacklevel=3
        )


def device() -> torch.device:
    return gpu_or_cpu(_settings.gpu) if _settings.wants_gpu else torch.device("cpu")


def precision() -> torch.dtype:
    return choose_precision(_settings.precision, device())


def is_seeded() -> bool:
    return _settings.seeds is not None


def next_seed() -> int:
    """As in Caffe, two nets built after one `set_random_seed` differ from each other, and repeat from run to run."""
    return _settings.seeds.getrandbits(63) if _settings.seeds else secrets.randbits(63)
