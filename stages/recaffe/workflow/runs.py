"""A job's MLflow run: one for its training, every resumption of it, and its scores."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from recaffe.errors import FormatError
from recaffe.fcn.tracker import Tracker
from recaffe.formats.files import read_json, write_json
from recaffe.workflow.config import flattened
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.resolved import resolved_text
from recaffe.workflow.tracking import MlflowTracker, mlflow_run

RECORD = "run.json"


@contextmanager
def training_run(job: Job, out: Path | None) -> Iterator[Tracker]:
    """Without an `out`, this is not rank 0, and nothing is logged."""
    if out is None:
        yield Tracker()
        return
    record = job.work() / RECORD
    with _open(job, "train", _recorded_run(record), {}) as tracker:
        write_json(record, {"mlflow_run": tracker.run_id})
        yield tracker
    write_json(out / RECORD, {"mlflow_run": tracker.run_id})


def scoring_run(job: Job) -> AbstractContextManager[Tracker]:
    """Its settings are tags, since a run can be scored again and a param cannot change."""
    model = job.input("train")
    own_model = model.parent == job.folder  # A job that borrows a model leaves that model's run alone.
    settings = flattened({"prediction": job.values["prediction"]})
    return _open(job, "score", _recorded_run(model / RECORD) if own_model else None, settings)


@contextmanager
def _open(job: Job, stage: str, run_id: str | None, settings: dict[str, Any]) -> Iterator[MlflowTracker]:
    keys = [key for name in ("convert", "surgery", "train") for key in STAGES[name].keys]
    params = flattened({key: job.values[key] for key in keys})
    tags = {
        **settings,
        **_origin(job),
        f"fingerprint.{stage}": job.fingerprint(stage),
        **{f"digest.{name}": job.content_digest(job.input(name)) for name in STAGES[stage].inputs},
    }
    name, dataset = _name(job, stage), (job.config.dataset.name, tags["digest.convert"])
    with mlflow_run(name, params, tags=tags, dataset=dataset, run_id=run_id, project=job.project) as tracker:
        tracker.log_text("resolved.yaml", resolved_text(job))
        yield tracker


def _name(job: Job, stage: str) -> str:
    label = os.environ.get("DVC_EXP_NAME") or job.fingerprint(stage)[:6]
    return job.title or f"{job.config.model.name} {job.config.dataset.name} {label}"


def _origin(job: Job) -> dict[str, str]:
    tags = {"outputs": str(job.folder), "mlflow.source.name": "dvc repro" if job.config.tracked else "stages/train.py"}
    if job.parent_run:
        tags["mlflow.parentRunId"] = job.parent_run
    with suppress(OSError, subprocess.CalledProcessError):  # Outside Git, or before the first commit.
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=job.project, capture_output=True, text=True, check=True)
        tags["mlflow.source.git.commit"] = git.stdout.strip()
    return tags


def _recorded_run(record: Path) -> str | None:
    with suppress(FormatError):
        return read_json(record).get("mlflow_run")
    return None
