"""How a sweep ends: its jobs from best to worst, and the command that makes the best one the tracked run."""

import shlex
from pathlib import Path
from typing import Any

from recaffe.segmentation.model_folder import CARD
from recaffe.workflow.config import GROUPS
from recaffe.workflow.job import Job
from recaffe.workflow.places import shown


def ranking(outcomes: list[dict[str, Any]]) -> str:
    if not outcomes:
        return ""
    lines = ["", "job  val mean IU  settings"]
    for outcome in outcomes:
        score = "failed" if outcome["failure"] else "-" if outcome["score"] is None else f"{outcome['score']:.4f}"
        lines.append(f"{outcome['job']:3}  {score:>11}  {outcome['title']}")
    best = outcomes[0]
    lines.append(f"\nThe outputs, by job number, are in {shown(Path(best['folder']).parent)}")
    if best["score"] is not None:
        command = _tracking_command(best["overrides"], best["start"])
        lines.append(f"To make job {best['job']} the tracked run, without training it again:\n  {command}")
    return "\n".join(lines) + "\n"


def passing_start(job: Job) -> dict[str, Any] | None:
    """If the job starts from weights that will not stay where they are: their files, and a lasting place for them."""
    weights = Path(job.config.model.weights or "")
    if not job.places.is_passing(weights):
        return None
    files = [weights, *weights.parent.glob(CARD)]
    folder = f"data/start-{job.digests_of('surgery')['weights']}"
    return {"files": [shown(file) for file in files], "folder": folder, "weights": f"{folder}/{weights.name}"}


def short_title(overrides: list[str]) -> str:
    """Without the sections, where that is clear: MLflow's table shows only the start of a name."""
    endings = [key_of(override).rpartition(".")[2] for override in overrides]
    if len(set(endings)) < len(endings):
        return " ".join(overrides)
    return " ".join(f"{key}={word.partition('=')[2]}" for key, word in zip(endings, overrides, strict=True))


def key_of(override: str) -> str:
    return override.lstrip("+").partition("=")[0]


def _tracking_command(overrides: list[str], start: dict[str, Any] | None) -> str:
    commands, chosen = [], {key_of(override): override.lstrip("+") for override in overrides}
    if start:
        folder = start["folder"]
        commands += [["mkdir", "-p", folder], ["cp", "-f", *start["files"], folder], ["dvc", "add", folder]]
        chosen["model.weights"] = f"model.weights={start['weights']}"
    chosen.pop("chain", None)
    settings = [word if key in GROUPS else f"++overrides.{word}" for key, word in chosen.items()]
    commands.append(["dvc", "exp", "run", *(part for setting in settings for part in ("-S", setting))])
    return " && ".join(map(shlex.join, commands))
