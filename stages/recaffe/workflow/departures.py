"""Naming a training outside a sweep by how it departs from the workspace's usual one."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from recaffe.formats.files import read_text
from recaffe.workflow.installation import PARAMS
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import FREE_KEYS
from recaffe.workflow.titles import key_of, short_title


def departing_title(job: Job, overrides: Sequence[str]) -> str:
    """By the command line, or under DVC by the edits to params.yaml since the last commit. Empty if there are none."""
    words = _edits(job.places.root, job.values) if job.config.tracked else overrides
    if words := [word for word in words if _is_shown(key_of(word))]:
        label = os.environ.get("DVC_EXP_NAME", "")
        return f"{short_title(words)} {job.config.model.name} {job.config.dataset.name} {label}".strip()
    return ""


def _is_shown(key: str) -> bool:
    """The name has the model and the dataset anyway, and the others change no training."""
    return key not in ("model", "dataset", "tracked", *FREE_KEYS) and not key.startswith(("prediction.", "hydra"))


def _edits(root: Path, values: Mapping[str, Any]) -> list[str]:
    try:
        git = subprocess.run(["git", "show", f"HEAD:./{PARAMS}"], cwd=root, capture_output=True, check=True)
        old, new = (_choices(text) for text in (git.stdout, read_text(root / PARAMS)))
    except (OSError, subprocess.CalledProcessError, yaml.YAMLError):  # Outside Git, or before a sound commit.
        return []
    now = _leaves(values) | new  # A line that was removed leaves the preset's value.
    return [f"{key}={now[key]}" for key in new | old if key in now and old.get(key) != new.get(key)]


def _choices(params: str | bytes) -> dict[str, str]:
    return {key.removeprefix("overrides."): value for key, value in _leaves(yaml.safe_load(params)).items()}


def _leaves(value: object, key: str = "") -> dict[str, str]:
    if not isinstance(value, Mapping):
        return {key[1:]: str(value).lower() if isinstance(value, bool) else str(value)}
    return {path: leaf for name, inner in value.items() for path, leaf in _leaves(inner, f"{key}.{name}").items()}
