"""Turns images and masks into an image LMDB and a label LMDB per split."""

from pathlib import Path

from recaffe.data.conversion import convert_dataset
from recaffe.workflow.command import run_stage
from recaffe.workflow.job import Job


def build(job: Job, out: Path) -> None:
    audit = convert_dataset(job.config.dataset, out)
    print(audit)


if __name__ == "__main__":
    run_stage(__file__)
