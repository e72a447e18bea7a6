"""Handing a data layer's arrays to the device."""

from functools import cache

import numpy as np
import torch
from torch import Tensor


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """On the CPU, the same memory. A copy to a GPU goes through pinned memory on its own stream, beside the compute."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor.to(device)
    compute, transfer = torch.cuda.current_stream(device), _transfer_stream(device)
    with torch.cuda.stream(transfer):
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    compute.wait_stream(transfer)
    tensor.record_stream(compute)
    return tensor


@cache
def _transfer_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
