"""The processes of data-parallel training. Each runs the train script, and only the first touches its folder."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import psutil

from recaffe.formats.files import read_json, write_json
from recaffe.segmentation.model_folder import CHECKPOINTS
from recaffe.workflow.job import Builder, Job
from recaffe.workflow.places import Places
from recaffe.workflow.stage import Build, Stage
from recaffe.workflow.tracking.outbox import Outbox, RunName

FLAG = "--rank-of"
"""Before the description of a job, on the command line of the ranks that `launch` starts."""


def launched() -> bool:
    """Whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def rank() -> int:
    return int(os.environ["RANK"]) if launched() else 0


def launch(job: Job, out: Path, outbox: Outbox) -> None:
    """Starts the ranks on this machine. They get the job itself, since conf/ may have been edited since it began."""
    from recaffe.solver import parallel

    description = out / CHECKPOINTS / "job.json"
    fields = {"settings": job.settings, "fingerprints": job.fingerprints, "digests": job.digests}
    paths = {"folder": str(job.folder), "out": str(out), "outbox": str(outbox.folder)}
    write_json(description, {"job": fields, "sweep": job.sweep and asdict(job.sweep), "leader": os.getpid(), **paths})
    arguments = [str(job.places.root / "stages" / "train.py"), FLAG, str(description)]
    parallel.launch(job.config.processes, arguments, **job.rank_variables)


def work_as_described(places: Places, builder: Builder, build: Build, description: str) -> None:
    """In each rank that `launch` has started."""
    from recaffe.solver import parallel

    facts = read_json(description)
    threading.Thread(target=_end_with, args=[facts["leader"]], daemon=True).start()
    job = Job(
        places,
        builder,
        folder=Path(facts["folder"]),
        sweep=facts["sweep"] and RunName(**facts["sweep"]),
        **facts["job"],
    )
    with parallel.joined(job.config.device):
        if rank() == 0:
            build(Stage(job, "train", Path(facts["out"]), Outbox(Path(facts["outbox"]))))
        else:
            _assist(job, build)


@contextmanager
def leading(job: Job) -> Iterator[Callable[[bool], object]]:
    """For the first rank of the user's own torchrun. Yields the way to tell the others whether there is work."""
    from recaffe.solver import parallel

    with parallel.joined(job.config.device):
        yield parallel.from_first


def follow(job: Job, build: Build) -> None:
    """For its other ranks."""
    from recaffe.solver import parallel

    job.fingerprint("train")  # Builds the inputs that this machine lacks, before the others wait for it.
    with parallel.joined(job.config.device):
        if parallel.from_first(False):
            _assist(job, build)


def _assist(job: Job, build: Build) -> None:
    with tempfile.TemporaryDirectory() as nowhere:
        build(Stage(job, "train", Path(nowhere)))


def _end_with(ancestor: int) -> None:
    """The stage's process holds the lock on the snapshots. If it is killed, no rank may go on writing them."""
    while ancestor in (process.pid for process in psutil.Process().parents()):
        time.sleep(0.5)
    os._exit(1)
