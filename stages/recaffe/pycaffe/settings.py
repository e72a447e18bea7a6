"""pycaffe's process-wide settings. A net or solver takes them when it is built."""

import random
import secrets
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from recaffe.errors import ConfigError
from recaffe.net.hardware import choose_device, choose_precision
from recaffe.pycaffe.glog import logger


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


def set_device(device_id: int) -> None:
    if torch.cuda.is_available():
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


def computing_in(precision: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    return nullcontext() if precision == torch.float32 else torch.autocast(device.type, precision)


def is_seeded() -> bool:
    return _settings.seeds is not None


def next_seed() -> int:
    """As in Caffe, two nets built after one `set_random_seed` differ from each other, and repeat from run to run."""
    return _settings.seeds.getrandbits(63) if _settings.seeds else secrets.randbits(63)


def gpu_or_cpu(gpu: int) -> torch.device:
    """That GPU, or with a notice the CPU if there is none at all."""
    if not torch.cuda.is_available():
        logger().warning("A GPU was asked for, but torch finds none. Running on the CPU.")
        return torch.device("cpu")
    if not 0 <= gpu < torch.cuda.device_count():
        raise ConfigError(f"There is no GPU {gpu}. Choose one from 0 to {torch.cuda.device_count() - 1}.")
    return choose_device(f"cuda:{gpu}")
