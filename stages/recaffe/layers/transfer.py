"""Moving a layer's values to the device, and between ranks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor, distributed

from recaffe.errors import TrainingError

_transfer_stream = cache(torch.cuda.Stream)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """On the CPU, the same memory."""
    return sent(staged(array, device), device)


def staged(array: np.ndarray, device: torch.device) -> Tensor:
    """In memory that the device can read on its own. Any thread may do this half of a transfer."""
    if device.type != "cuda":
        return torch.from_numpy(array)
    with torch.cuda.device(device):
        return torch.from_numpy(array).pin_memory()


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to a GPU has a stream of its own, beside the compute."""
    if device.type != "cuda":
        return tensor.to(device)
    compute, transfer = torch.cuda.current_stream(device), _transfer_stream(device)
    with torch.cuda.stream(transfer):
        tensor = tensor.to(device, non_blocking=True)
    compute.wait_stream(transfer)
    tensor.record_stream(compute)
    return tensor


@contextmanager
def exchanging() -> Iterator[None]:
    """Around a collective operation."""
    try:
        yield
    except RuntimeError as error:
        rank = distributed.get_rank()
        raise TrainingError(
            f"Rank {rank} lost touch with another rank. Look for that one's message. ({error})"
        ) from None
