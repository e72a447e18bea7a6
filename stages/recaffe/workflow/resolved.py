"""resolved.yaml: every value and digest that DVC's stages depend on."""

from pathlib import Path

import yaml

from recaffe.errors import ConfigError
from recaffe.formats.files import read_text, write_text
from recaffe.workflow.config import COMMAND_LINE_KEYS, explained
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import STAGES, weight_files

HEADER = "# Written by stages/configure.py. To change a value, edit params.yaml.\n"


def resolved_text(job: Job) -> str:
    return read_text(_path(job)) if job.config.tracked else _as_yaml(job)


def write_resolved(job: Job) -> None:
    if any(file.resolve().is_relative_to(job.project / "artifacts") for file in weight_files(job.config)):
        raise ConfigError("model.weights is in artifacts/, which this run replaces. Copy its folder elsewhere first.")
    write_text(_path(job), HEADER + _as_yaml(job))


def check_resolved(job: Job, stage: str) -> None:
    """DVC records a stage's output under the values in resolved.yaml, so the stage must run with exactly those."""
    with explained():
        resolved = yaml.safe_load(read_text(_path(job))) or {}
    changed = [key for key in STAGES[stage].keys if resolved.get(key) != job.values[key]]
    digests = resolved.get("digests", {}).get(stage, {})
    changed += [f"the {kind}" for kind, digest in job.digests_of(stage).items() if digests.get(kind) != digest]
    if changed:
        raise ConfigError(f"resolved.yaml is out of date for {stage}: {', '.join(changed)} changed. Run `dvc repro`.")


def _as_yaml(job: Job) -> str:
    values = {key: value for key, value in job.values.items() if key not in COMMAND_LINE_KEYS}
    digests = {stage: job.digests_of(stage) for stage in STAGES}
    return yaml.safe_dump({**values, "digests": digests}, sort_keys=False, allow_unicode=True)


def _path(job: Job) -> Path:
    return job.root / "resolved.yaml"
