"""Telling a machine without a GPU from one whose GPU this torch cannot use."""

import os
import shutil
import subprocess
import warnings
from functools import cache

import torch

CUDA_13_DRIVER, CUDA_12_DRIVER = 580, 525
"""The oldest drivers that run those builds of torch."""
CUDA_13_OLDEST, CUDA_12_6_CARDS = (7, 5), ((5, 0), (9, 0))
"""Compute capabilities."""

_REINSTALL = "pip install --force-reinstall torch"


def gpu_count() -> int:
    with warnings.catch_warnings(action="ignore"):  # `gpu_fault` says it better.
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_fault(index: int = 0) -> str | None:
    """What is wrong and what to do. None if that GPU works, and if there is none."""
    if index >= gpu_count():
        return None if gpu_count() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") else _unseen_card()
    with warnings.catch_warnings(action="ignore"):
        card = torch.cuda.get_device_properties(index)
    capability = card.major, card.minor
    if not torch.version.cuda or any(_runs_on(code, capability) for code in torch.cuda.get_arch_list()):
        return None
    return (
        f"GPU {index} ({card.name}) has compute capability {card.major}.{card.minor}, "
        f"for which torch {torch.__version__} has no code. {_remedy(capability, CUDA_13_DRIVER)}"
    )


def _runs_on(code: str, capability: tuple[int, int]) -> bool:
    """Machine code (sm_86) suits the later cards of its own generation, and PTX (compute_86) all later cards."""
    kind, number = code.rstrip("af").split("_")
    oldest = divmod(int(number), 10)
    return oldest <= capability and (kind == "compute" or oldest[0] == capability[0])


@cache
def _unseen_card() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, errors="replace", check=False)
    if "version mismatch" in answer.stdout + answer.stderr:
        return "The NVIDIA driver was updated after this machine started, so torch cannot use its GPU. Restart it."
    if "not a valid field" in answer.stdout + answer.stderr:  # compute_cap came with driver 510.
        return f"The NVIDIA driver is too old for torch to use the GPU. Update it to {CUDA_13_DRIVER} or later."
    if answer.returncode or not answer.stdout.strip():
        return None  # Clusters install the program on machines without a card too.
    name, driver, capability = answer.stdout.splitlines()[0].rsplit(", ", 2)
    major, minor = map(int, capability.split("."))
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    return (
        f"This machine has a GPU ({name}, driver {driver}) that torch {torch.__version__}, built for {build}, "
        f"cannot use. {_remedy((major, minor), int(driver.partition('.')[0]))}"
    )


def _remedy(capability: tuple[int, int], driver: int) -> str:
    oldest, newest = CUDA_12_6_CARDS
    if capability < oldest:
        return "No current torch runs on so old a card."
    if capability >= CUDA_13_OLDEST and driver >= CUDA_13_DRIVER:
        return f"Check CUDA_VISIBLE_DEVICES, or run: {_REINSTALL} --index-url https://download.pytorch.org/whl/cu130"
    if capability <= newest and driver >= CUDA_12_DRIVER:
        return f"Run: {_REINSTALL} --index-url https://download.pytorch.org/whl/cu126"
    return f"Update the driver to {CUDA_13_DRIVER} or later."
