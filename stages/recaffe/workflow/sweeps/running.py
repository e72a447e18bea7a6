"""Hydra's multirun, with an MLflow parent, jobs that fail alone, a ranking, and resumption."""

import gc
import json
import os
import secrets
import shlex
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from hydra.core.hydra_config import HydraConfig

from recaffe.errors import ConfigError, RecaffeError, TrainingError
from recaffe.formats.files import read_json, read_text, write_json
from recaffe.segmentation.model_folder import WEIGHTS
from recaffe.workflow.config import chosen_digest
from recaffe.workflow.digests import value_digest
from recaffe.workflow.job import Builder, Job
from recaffe.workflow.places import Places
from recaffe.workflow.sweeps import studies, summary
from recaffe.workflow.sweeps.outcomes import REPEAT_KEYS, Outcome, forget_outcomes, read_outcomes
from recaffe.workflow.sweeps.plans import Plan
from recaffe.workflow.sweeps.ranking import rankings
from recaffe.workflow.sweeps.sharing import Machine, own_gpus
from recaffe.workflow.sweeps.winners import passing_start, recipe_digest
from recaffe.workflow.titles import key_of, short_title
from recaffe.workflow.tracking.outbox import RunName
from recaffe.workflow.tracking.tracker import mlflow_run

SCORED = ("train", "score")


def new_folder(places: Places) -> Path:
    return places.scratch / "runs" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"


def run_and_score(job: Job, stage: str) -> float | None:
    """Returns the mean IU on val, unless `stage` comes before training."""
    job.run(stage)
    if stage not in SCORED:
        return None
    return json.loads(read_text(job.run("score") / "metrics.json"))["val"]["mean_iu"]


@dataclass
class Sweep:
    """What its jobs need to know. Launchers copy it to other processes."""

    stage: str
    folder: Path
    fixed_keys: list[str]
    """Those that the command gives one value."""
    repeats: list[dict[str, int]]
    """The seeds and folds that each of Hydra's jobs runs in turn. Outside a study, it runs once, as it is."""
    machine: Machine | None
    run_name: RunName

    def run(self, asked: Job) -> float:
        """Runs one of Hydra's jobs. Returns its mean score, for a sweeper to optimise."""
        hydra, scores = HydraConfig.get(), []
        if self.machine:
            self.machine.enter()
        for turn, repeat in enumerate(self.repeats):
            words = [f"{key}={value}" for key, value in repeat.items()]
            job = Job(asked.places, asked.builder, deepcopy(asked.settings) | repeat, asked.folder / "_".join(words))
            outcome = self._attempt(job, hydra.job.num, [*hydra.overrides.task, *words])
            outcome.save(self.folder, turn)
            _free_memory()
            if outcome.score is None:
                return studies.FAILED_SCORE
            scores.append(outcome.score)
        return fmean(scores)

    def _attempt(self, job: Job, number: int, overrides: list[str]) -> Outcome:
        setting = [word for word in overrides if key_of(word) not in REPEAT_KEYS]
        repeat = {key: job.settings[key] for key in (*REPEAT_KEYS, "folds")}
        outcome = Outcome(number, setting, self._title(setting), **repeat)
        job.title, job.sweep = f"{number}: {self._title(overrides)}", self.run_name
        try:
            if job.settings["chain"]:
                self._link(job, outcome)
            if self.stage in SCORED:
                outcome.images = _scored_images(job, outcome.folds)
                outcome.recipe, outcome.start = recipe_digest(job), passing_start(job)
            with own_gpus(job) if self.machine and self.stage in SCORED else nullcontext():
                outcome.score = run_and_score(job, self.stage)
        except Exception as error:
            if not isinstance(error, RecaffeError):
                traceback.print_exc()
            outcome.failure = str(error) or type(error).__name__
            print(f"recaffe: error: job {number}: {outcome.failure}", file=sys.stderr)
        return outcome

    def _title(self, overrides: list[str]) -> str:
        return short_title([word for word in overrides if key_of(word) not in self.fixed_keys])

    def _link(self, job: Job, outcome: Outcome) -> None:
        """Each seed and fold has a chain of its own. Another fold's model has learned from this fold's images."""
        earlier = [each for each in read_outcomes(self.folder) if each.job < outcome.job]
        if len(earlier) < outcome.job:
            raise ConfigError("chain=true runs jobs one after another. Leave out hydra/launcher.")
        own = outcome.seed, outcome.fold, outcome.folds
        chain = [each for each in earlier if (each.seed, each.fold, each.folds) == own]
        outcome.link = len(chain)
        if chain and chain[-1].failure:
            raise TrainingError(f"It starts from job {chain[-1].job}, which failed.")
        if chain:
            weights = self.folder / str(chain[-1].job) / "train" / WEIGHTS
            job.settings["model"]["weights"] = os.path.relpath(weights, job.places.root)


@contextmanager
def open_sweep(places: Places, builder: Builder, stage: str, plan: Plan) -> Iterator[Sweep]:
    """Until all of a sweep's jobs have succeeded, the same command continues it, and skips those that are done."""
    studies.check_study(plan)
    if plan.is_study and stage not in SCORED:
        raise ConfigError(f"Optuna needs a score, and the {stage} stage has none. Search with stages/train.py.")
    repeats = studies.repeats_of_trial(plan) if plan.is_study else [{}]
    fixed_keys, machine = [key for key in plan.overrides if key not in plan.swept], Machine.shared_in(plan)
    name = "sweep-" + value_digest([stage, plan.words, chosen_digest(places.root)])
    note = places.scratch / f"{name}.json"

    with places.locked(name), ExitStack() as stack:
        if not note.exists():
            write_json(note, {"folder": new_folder(places).name, "run": asdict(RunName.new())})
        unfinished = read_json(note)
        folder, run = places.scratch / "runs" / unfinished["folder"], RunName(**unfinished["run"])
        parent = None
        if stage in SCORED:
            tags = {"command": shlex.join(sys.argv), "outputs": str(folder)}
            parent = stack.enter_context(mlflow_run(plan.title, tags=tags, run=run, project=places.project))
        forget_outcomes(folder)

        try:
            yield Sweep(stage, folder, fixed_keys, repeats, machine, parent.run if parent else run)
        except BaseException:
            summary.show_tables(rankings(read_outcomes(folder)), folder)
            raise
        outcomes = read_outcomes(folder)
        ranked = rankings(outcomes)
        if parent and ranked:
            summary.conclude(ranked, folder, places, builder, parent)
        else:
            summary.show_tables(ranked, folder)
        # A search is meant to try values that may fail.
        failures = sum(bool(outcome.failure) for outcome in outcomes)
        if failures and not (plan.is_study and any(ranking.winner for ranking in ranked)):
            raise TrainingError(f"{failures} of {len(outcomes)} jobs failed. The same command tries only those again.")
        note.unlink()


def _scored_images(job: Job, folds: int) -> str:
    """By content: many keys of the dataset leave val as it is."""
    dataset = job.input("convert")
    return value_digest([folds, job.content_digest(dataset if folds else dataset / "val")])


def _free_memory() -> None:
    gc.collect()  # A net and its data layer are cycles of few objects and much memory, which Python finds late.
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()  # This process's next job may run on another GPU.
