"""A job's MLflow run: one for its training, every resumption of it, its model and its scores."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.history import History
from recaffe.segmentation.model_folder import ModelCard
from recaffe.workflow.digests import value_digest
from recaffe.workflow.installation import installed
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.resolved import RESOLVED, resolved_text
from recaffe.workflow.tracking.machine import watching_machine
from recaffe.workflow.tracking.outbox import RunName
from recaffe.workflow.tracking.rescoring import TRAINED_IN_TAG, Scoring
from recaffe.workflow.tracking.tracker import MlflowTracker, mlflow_run
from recaffe.workflow.trainings import Training


@contextmanager
def training_run(job: Job, training: Training) -> Iterator[MlflowTracker]:
    hardware = {"device": training.identity.device, "precision": training.identity.precision}
    tags = _provenance(installed() | hardware)
    with _open(job, "train", training.run, _title(job, training.run), tags) as tracker, watching_machine(tracker):
        training.run, training.scoring = tracker.run, _scoring_digest(job)
        training.sweep = job.sweep.key if job.sweep else training.sweep
        training.save()
        yield tracker


@contextmanager
def scoring_run(job: Job, out: Path) -> Iterator[MlflowTracker]:
    """The model's own run, unless the job only borrows the model: for another sweep, or to score it another way.

    The settings are tags, since the run's params are those of its training.
    """
    model = job.input("train")
    card, training = ModelCard.read(model), Training.read(model)
    tags = _prediction_values(job) | _provenance(card.trained_with or {})
    run = training.run if training else RunName.new()
    title, own_title = _title(job, run), job.title or _rescored_title(job, run)
    if training and _borrows(job, training):
        tags[TRAINED_IN_TAG] = run.id or run.key
        run = RunName(value_digest([job.fingerprint("score"), run.key, job.title, job.sweep and job.sweep.key]))
        title = own_title
    scoring = Scoring(value_digest([_scoring_digest(job), job.digests_of("score"), card.palette]), own_title)
    with _open(job, "score", run, title, tags, scoring) as tracker:
        yield tracker
        for table in out.glob("*_images.csv"):
            tracker.log_file(table)
        log_model(job, model, tracker)  # For a run that did not train it.
        scoring.conclude(out / "metrics.json")


def log_model(job: Job, model: Path, tracker: MlflowTracker) -> None:
    """It predicts with the job's settings, and so earns the scores of its run."""
    tracker.log_model(model, History.read(model).kept, job.values["prediction"])


@contextmanager
def _open(
    job: Job, stage: str, run: RunName, title: str, tags: dict[str, Any], scoring: Scoring | None = None
) -> Iterator[MlflowTracker]:
    inputs = {f"digest.{name}": job.content_digest(job.input(name)) for name in STAGES[stage].inputs}
    with mlflow_run(
        title,
        job.values_of("convert", "surgery", "train"),
        tags={**tags, **inputs, f"fingerprint.{stage}": job.fingerprint(stage)},
        first_tags=_origin(job),
        dataset=(job.config.dataset.name, inputs["digest.convert"]),
        run=run,
        parent=job.sweep,
        project=job.places.project,
        scoring=scoring,
    ) as tracker:
        tracker.log_text(RESOLVED, resolved_text(job.values, {name: job.digests_of(name) for name in STAGES}))
        yield tracker


def _borrows(job: Job, training: Training) -> bool:
    in_its_sweep = job.sweep is None or job.sweep.key == training.sweep
    return not in_its_sweep or training.scoring not in (None, _scoring_digest(job))


def _title(job: Job, run: RunName) -> str:
    label = os.environ.get("DVC_EXP_NAME") or run.key[:6]
    return job.title or f"{job.config.model.name} {job.config.dataset.name} {label}"


def _rescored_title(job: Job, trained_in: RunName) -> str:
    usual = asdict(PredictionConfig())
    unusual = (f"{key}={json.dumps(value)}" for key, value in job.values["prediction"].items() if value != usual[key])
    return " ".join([_title(job, trained_in), "rescored", *unusual])


def _prediction_values(job: Job) -> dict[str, Any]:
    return {key: value for key, value in job.values_of("score").items() if key.startswith("prediction.")}


def _scoring_digest(job: Job) -> str:
    return value_digest([job.values["prediction"], job.content_digest(job.input("convert") / "test")])


def _provenance(facts: Mapping[str, str]) -> dict[str, str]:
    return {f"trained_with.{key}": value for key, value in facts.items()}


def _origin(job: Job) -> dict[str, str]:
    tags = {"mlflow.source.name": "dvc repro" if job.config.tracked else "stages/train.py"}
    if not job.config.tracked:  # artifacts/ will hold the next run's outputs.
        tags["outputs"] = str(job.folder)
    with suppress(OSError, subprocess.CalledProcessError):  # Outside Git, or before the first commit.
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=job.places.project, capture_output=True, check=True)
        tags["mlflow.source.git.commit"] = git.stdout.decode().strip()
    return tags
