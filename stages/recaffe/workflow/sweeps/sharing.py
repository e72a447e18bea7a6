"""Dividing one machine's cores and GPUs among the jobs that run on it side by side. The jobs' config is not touched."""

import math
import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count

from filelock import FileLock, Timeout

from recaffe.workflow.digests import value_digest
from recaffe.workflow.job import Job
from recaffe.workflow.places import Places
from recaffe.workflow.sweeps.plans import Plan

VISIBLE = "CUDA_VISIBLE_DEVICES"


@dataclass
class Machine:
    """As the sweep's own process found it. Launchers change the environment of the jobs."""

    threads: int | None
    """For each job. None if the user has chosen."""
    visible: str | None

    @classmethod
    def shared_in(cls, plan: Plan) -> "Machine | None":
        """None if the jobs take turns, or a cluster gives each its share."""
        launcher = plan.hydra.runtime.choices["hydra/launcher"]
        if launcher not in ("joblib", "submitit_local"):
            return None
        import joblib

        # Joblib gives each of its workers one core however few the jobs are, and submitit gives each job them all.
        at_once = joblib.effective_n_jobs(plan.hydra.launcher.n_jobs) if launcher == "joblib" else math.inf
        threads = max(1, int(joblib.cpu_count(only_physical_cores=True) // min(at_once, plan.batch_size or math.inf)))
        return cls(None if "OMP_NUM_THREADS" in os.environ else threads, os.environ.get(VISIBLE))

    def enter(self) -> None:
        """In a job's process, before torch is loaded."""
        if self.threads:
            os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(self.threads)
        # submitit shows each job no GPU, or else the first.
        if self.visible is None:
            os.environ.pop(VISIBLE, None)
        else:
            os.environ[VISIBLE] = self.visible


@contextmanager
def own_gpus(job: Job) -> Iterator[None]:
    """Makes `auto` and `cuda` mean the GPU with the fewest jobs, and gives a job of several processes one for each."""
    import torch

    from recaffe.net import gpus

    device, total = job.config.device, 0 if job.config.device == "cpu" else gpus.gpu_count()
    names = os.environ[VISIBLE].split(",")[:total] if VISIBLE in os.environ else list(map(str, range(total)))
    if index := device.partition(":")[2]:  # The user's choice, which the other jobs should know of.
        with claimed(job.places, names[int(index) :][:1], 1):
            yield
    elif total < 2:
        yield
    else:
        with claimed(job.places, names, job.config.processes) as mine:
            print(f"Job {job.title} runs on GPU {', '.join(mine)}", flush=True)
            # Not by the variable, which CUDA reads only once: joblib uses a process for one job after another.
            torch.cuda.set_device(names.index(mine[0]))
            job.rank_variables = {VISIBLE: ",".join(mine)}
            yield


@contextmanager
def claimed(places: Places, gpus: Sequence[str], wanted: int) -> Iterator[list[str]]:
    """That many of the GPUs, the least busy first. A claim is a lock, so that a job which is killed gives it up."""
    with ExitStack() as stack:
        with places.lock("gpus"):
            taken = {gpu: _taken_seats(places, gpu) for gpu in gpus}
            mine = sorted(gpus, key=lambda gpu: len(taken[gpu]))[:wanted]
            for gpu in mine:
                seat = next(seat for seat in map(str, count()) if seat not in taken[gpu])
                stack.enter_context(places.lock(f"{_lock_name(gpu)}-{seat}"))
        yield mine


def _taken_seats(places: Places, gpu: str) -> set[str]:
    files = (places.scratch / "locks").glob(f"{_lock_name(gpu)}-*.lock")
    return {file.stem.rpartition("-")[2] for file in files if _is_held(FileLock(file))}


def _is_held(lock: FileLock) -> bool:
    with suppress(Timeout), lock.acquire(timeout=0):
        return False
    return True


def _lock_name(gpu: str) -> str:
    """Machines may share the workspace's disk."""
    return f"gpu-{value_digest([platform.node(), gpu])}"
