"""A job's MLflow run: one for its training, every resumption of it, and its scores."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from recaffe.segmentation.model_folder import ModelCard
from recaffe.workflow.digests import value_digest
from recaffe.workflow.installation import installed
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.resolved import RESOLVED, resolved_text
from recaffe.workflow.tracking.outbox import RunName
from recaffe.workflow.tracking.tracker import MlflowTracker, mlflow_run
from recaffe.workflow.trainings import Training


@contextmanager
def training_run(job: Job, training: Training) -> Iterator[MlflowTracker]:
    hardware = {"device": training.identity.device, "precision": training.identity.precision}
    with _open(job, "train", training.run, _provenance(installed() | hardware)) as tracker:
        training.run, training.scoring = tracker.run, _scoring_digest(job)
        training.sweep = job.sweep.key if job.sweep else training.sweep
        training.save()
        yield tracker


def scoring_run(job: Job) -> AbstractContextManager[MlflowTracker]:
    """The model's own run, unless the job only borrows the model: for another sweep, or to score it another way.

    The settings are tags, since a run can be scored again and a param cannot change.
    """
    model = job.input("train")
    tags = {key: value for key, value in job.values_of("score").items() if key.startswith("prediction.")}
    tags |= _provenance(ModelCard.read(model).trained_with or {})
    if (training := Training.read(model)) is None:
        return _open(job, "score", RunName.new(), tags)
    in_its_sweep = job.sweep is None or job.sweep.key == training.sweep
    if job.config.tracked or (in_its_sweep and training.scoring in (None, _scoring_digest(job))):
        return _open(job, "score", training.run, tags)
    borrowing = RunName(
        value_digest([job.fingerprint("score"), training.run.key, job.title, job.sweep and job.sweep.key])
    )
    return _open(job, "score", borrowing, tags | {"trained_in_run": training.run.id or training.run.key})


@contextmanager
def _open(job: Job, stage: str, run: RunName, tags: dict[str, Any]) -> Iterator[MlflowTracker]:
    inputs = {f"digest.{name}": job.content_digest(job.input(name)) for name in STAGES[stage].inputs}
    label = os.environ.get("DVC_EXP_NAME") or run.key[:6]
    with mlflow_run(
        job.title or f"{job.config.model.name} {job.config.dataset.name} {label}",
        job.values_of("convert", "surgery", "train"),
        tags={**tags, **inputs, f"fingerprint.{stage}": job.fingerprint(stage), "outputs": str(job.folder)},
        first_tags=_origin(job),
        dataset=(job.config.dataset.name, inputs["digest.convert"]),
        run=run,
        parent=job.sweep,
        project=job.places.project,
    ) as tracker:
        tracker.log_text(RESOLVED, resolved_text(job.values, {name: job.digests_of(name) for name in STAGES}))
        yield tracker


def _scoring_digest(job: Job) -> str:
    return value_digest([job.values["prediction"], job.content_digest(job.input("convert") / "test")])


def _provenance(facts: Mapping[str, str]) -> dict[str, str]:
    return {f"trained_with.{key}": value for key, value in facts.items()}


def _origin(job: Job) -> dict[str, str]:
    tags = {"mlflow.source.name": "dvc repro" if job.config.tracked else "stages/train.py"}
    with suppress(OSError, subprocess.CalledProcessError):  # Outside Git, or before the first commit.
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=job.places.project, capture_output=True, check=True)
        tags["mlflow.source.git.commit"] = git.stdout.decode().strip()
    return tags
