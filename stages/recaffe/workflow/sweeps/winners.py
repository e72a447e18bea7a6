"""The command that makes a sweep's best setting the tracked run, and whether that will train again."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recaffe.data.sources.legend import LEGEND
from recaffe.errors import RecaffeError
from recaffe.segmentation.model_folder import CARD, DEPLOY
from recaffe.workflow.config import GROUPS, compose
from recaffe.workflow.digests import value_digest
from recaffe.workflow.identity import Identity
from recaffe.workflow.job import Builder, Job
from recaffe.workflow.places import Places, shown
from recaffe.workflow.sweeps.outcomes import Outcome
from recaffe.workflow.sweeps.ranking import Setting
from recaffe.workflow.titles import key_of
from recaffe.workflow.trainings import Trainings

_OF_THE_SWEEP = ("chain", "folds")
"""They say how the settings were compared, and are not among them."""


@dataclass
class Adoption:
    advice: str
    command: str | None = None


def adoption(winner: Setting, places: Places, builder: Builder) -> Adoption:
    """The seed and the folds stay those of params.yaml: the best of several is only the luckiest."""
    name, run = winner.title or "these settings", winner.runs[0]
    overrides = [word for word in run.overrides if key_of(word) not in _OF_THE_SWEEP]
    try:
        settings = compose(places.root, overrides)
        own = next((each for each in winner.runs if _is_repeat_of(each, settings)), None)
        if run.link and run.folds and not own:
            return Adoption(
                f"The models that {name} started from have learned from val. "
                "To adopt it, run the chain again without folds."
            )
        run = own or run
        if run.start:
            settings["model"]["weights"] = run.start["file"]
        job = Job(places, builder, settings, places.artifacts)
        if recipe_digest(job) == run.recipe or _is_trained(job):
            cost = ", without training it again"
        elif run.folds and not settings["folds"]:
            cost = ", which trains it once more, without folds"
        else:
            cost = f", which trains it once more, with seed {job.config.seed}"
    except RecaffeError:  # As on a cluster's front end, which lacks the jobs' GPU.
        cost = ", which may train it once more"
    return Adoption(f"To make {name} the tracked run{cost}:", _command(overrides, run.start))


def recipe_digest(job: Job) -> str:
    values = job.values_of("convert", "surgery", "train")
    return value_digest(values | ({"model.weights": start["folder"]} if (start := passing_start(job)) else {}))


def passing_start(job: Job) -> dict[str, str] | None:
    """If the job starts from weights that will not stay where they are: their file, and a lasting folder for it."""
    weights = Path(job.config.model.weights or "")
    if not job.places.is_passing(weights):
        return None
    return {"file": str(weights), "folder": f"data/start-{job.digests_of('surgery')['weights']}"}


def _is_repeat_of(run: Outcome, settings: dict[str, Any]) -> bool:
    return (run.seed, run.fold, run.folds) == (settings["seed"], settings["fold"], settings["folds"])


def _is_trained(job: Job) -> bool:
    """Outside the sweep. Its identity takes a starting model to work out, so the plain values are compared first."""
    values = job.values_of("train")
    alike = [
        training.identity
        for training in Trainings(job.places)
        if training.files and all(values.get(key, had) == had for key, had in training.identity.settings.items())
    ]
    if not alike:
        return False
    wanted = Identity.of(job)
    return any(not identity.differences(wanted) for identity in alike)


def _command(overrides: list[str], start: dict[str, str] | None) -> str:
    commands, chosen = [], {key_of(override): override.lstrip("+") for override in overrides}
    if start:
        weights, folder = Path(start["file"]), start["folder"]
        beside = [file for name in (CARD, DEPLOY, LEGEND) for file in weights.parent.glob(name)]
        files = [shown(file) for file in (weights, *beside)]
        commands += [["mkdir", "-p", folder], ["cp", "-f", *files, folder], ["dvc", "add", folder]]
        chosen["model.weights"] = f"model.weights={folder}/{weights.name}"
    settings = [word if key in GROUPS else f"++overrides.{word}" for key, word in chosen.items()]
    commands.append(["dvc", "exp", "run", *(part for setting in settings for part in ("-S", setting))])
    return " && ".join(map(shlex.join, commands))
