"""Writes the net for the dataset's classes, and its starting weights."""

from pathlib import Path

from recaffe.workflow.command import run_stage
from recaffe.workflow.job import Job


def build(job: Job, out: Path) -> None:
    from recaffe.fcn.preparation import prepare_model  # Loads torch, so not before the config has been checked.

    prepare_model(job.config.model, job.input("convert"), job.input("mean"), out, job.config.seed)


if __name__ == "__main__":
    run_stage(__file__)
