"""Data parallelism on torch.distributed. Without a process group, there is one rank and nothing to exchange."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

from recaffe.errors import ConfigError, TrainingError
from recaffe.layers.transfer import exchanging
from recaffe.net.hardware import choose_device

_TORCHRUN = "import sys; from torch.distributed.run import main; sys.tracebacklimit = 0; main()"
"""A rank that fails gives its own message. The launcher's traceback would only bury it."""

PATIENCE = timedelta(days=7)
"""The others wait while rank 0 tests or saves, however long that takes. torchrun ends them if it dies."""

BUCKET_SIZE = 2**20
"""Tensors with fewer elements travel together, because each exchange has a fixed cost."""


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def ranks() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def launch(processes: int, python_arguments: Sequence[str], **variables: str) -> None:
    """Runs `python ARGUMENTS` in that many processes on this machine, which share its cores."""
    threads = max(torch.get_num_threads() // processes, 1)
    torchrun = [sys.executable, "-c", _TORCHRUN, f"--nproc-per-node={processes}", "--nnodes=1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"]
    environment = {**os.environ, **variables, "OMP_NUM_THREADS": str(threads)}
    with subprocess.Popen([*torchrun, sys.executable, *python_arguments], env=environment) as job:
        try:
            job.wait()
        except BaseException:
            job.terminate()  # torchrun passes this on, and waits for the ranks to save.
            job.wait()
            raise
    if job.returncode:
        raise TrainingError(f"One of the {processes} training processes failed. Its own message is above.")


@contextmanager
def joined(device: str = "auto") -> Iterator[None]:
    """Under torchrun, joins the other ranks for the block: over NCCL on GPUs, and over gloo on CPUs."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    on_gpu = choose_device(device).type == "cuda"
    if on_gpu:
        if ":" in device:
            raise ConfigError(
                f'The device is "{device}", but each process needs its own. Choose cuda, and set CUDA_VISIBLE_DEVICES.'
            )
        torch.cuda.set_device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=PATIENCE)
    yield
    # Not after a failure: NCCL would wait here for the other ranks, which wait for this one's gradients.
    distributed.destroy_process_group()


def add_up(tensors: Sequence[Tensor], mean: bool = False) -> None:
    """Makes each tensor, in place, the sum or mean of its counterparts on all ranks."""
    if ranks() == 1:
        return
    large = [tensor for tensor in tensors if tensor.numel() >= BUCKET_SIZE]
    small = [tensor for tensor in tensors if tensor.numel() < BUCKET_SIZE]
    bucket = [torch.cat([tensor.flatten() for tensor in small])] if small else []
    with exchanging():
        for tensor in [*large, *bucket]:
            distributed.all_reduce(_in_memory_order(tensor))
            if mean:
                tensor /= ranks()
    if small:
        for tensor, part in zip(small, bucket[0].split([tensor.numel() for tensor in small]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def copy_from_first(tensors: Sequence[Tensor]) -> None:
    """Gives each tensor, in place, the values that it has on rank 0."""
    if ranks() > 1:
        with exchanging(), torch.no_grad():
            for tensor in tensors:
                distributed.broadcast(_in_memory_order(tensor), 0)
        torch.autograd.graph.increment_version(tensors)


def from_first[T](value: T) -> T:
    """The value that rank 0 passes."""
    values = [value]
    if ranks() > 1:
        with exchanging():
            distributed.broadcast_object_list(values, 0)
    return values[0]


def _in_memory_order(tensor: Tensor) -> Tensor:
    """A flat view of a dense tensor in any layout. Collectives want contiguous memory."""
    return tensor.detach().as_strided((tensor.numel(),), (1,))
