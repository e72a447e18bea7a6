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
