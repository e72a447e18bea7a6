"""Computes the training split's channel means, and its mean image when all sizes agree."""

from pathlib import Path

from recaffe.data.mean import write_dataset_mean
from recaffe.workflow.command import run_stage
from recaffe.workflow.job import Job


def build(job: Job, out: Path) -> None:
    write_dataset_mean(job.input("convert"), out)


if __name__ == "__main__":
    run_stage(__file__)
