"""Handing a job to the processes of data-parallel training, each of which runs this module."""

import json
import os
import sys
import threading
import time
from dataclasses import asdict
from pathlib import Path

import psutil

from recaffe.formats.files import read_json, write_json
from recaffe.workflow.exits import reported
from recaffe.workflow.job import Job


def launched() -> bool:
    """Whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def rank() -> int:
    return int(os.environ["RANK"]) if launched() else 0


def arguments(job: Job, out: Path | None) -> list[str]:
    """For each rank's Python. The ranks get the job itself, since conf/ may have been edited since it began."""
    description = job.work() / "job.json"
    write_json(description, json.loads(json.dumps(asdict(job), default=str)))
    return ["-m", __name__, str(description), str(out), str(os.getpid())]


def main(description: str, out: str, stage_process: str) -> None:
    threading.Thread(target=_end_with, args=[int(stage_process)], daemon=True).start()
    fields = read_json(description)
    job = Job(Path(fields.pop("root")), fields.pop("settings"), Path(fields.pop("folder")), **fields)
    job.build("train", Path(out) if rank() == 0 else None)


def _end_with(ancestor: int) -> None:
    """The stage's process holds the lock on the snapshots. If it is killed, no rank may go on writing them."""
    while ancestor in (process.pid for process in psutil.Process().parents()):
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    with reported():
        main(*sys.argv[1:])
