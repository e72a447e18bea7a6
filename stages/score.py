"""Scores the trained model on val, and on test if there is one."""

from pathlib import Path

from recaffe.workflow.command import run_stage
from recaffe.workflow.job import Job
from recaffe.workflow.runs import scoring_run


def build(job: Job, out: Path) -> None:
    from recaffe.fcn.scoring import score_model  # Loads torch, so not before the config has been checked.

    with scoring_run(job) as tracker:
        score_model(job.input("train"), job.input("convert"), out, job.config.prediction, job.config.device, tracker)


if __name__ == "__main__":
    run_stage(__file__)
