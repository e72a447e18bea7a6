"""Hydra's multirun, with an MLflow parent, jobs that fail alone, a ranking, and resumption."""

import gc
import json
import math
import os
import secrets
import shlex
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, ValueType

from recaffe.errors import ConfigError, RecaffeError, TrainingError
from recaffe.formats.files import read_json, read_text, write_json
from recaffe.segmentation.model_folder import WEIGHTS
from recaffe.workflow.config import chosen_digest
from recaffe.workflow.digests import value_digest
from recaffe.workflow.job import Job
from recaffe.workflow.places import Places
from recaffe.workflow.tracking.outbox import RunName
from recaffe.workflow.tracking.tracker import mlflow_run
from recaffe.workflow.winners import key_of, passing_start, ranking, short_title

SCORED = ("train", "score")
OUTCOME = "outcome.json"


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
    swept_keys: list[str]
    size: int
    """The number of jobs, or 0 if the command line does not tell."""
    threads_chosen: bool
    run_name: RunName

    def run(self, job: Job) -> float | None:
        """Runs a job, and writes down how it ended. Returns its score, for Hydra's sweepers to optimise."""
        hydra = HydraConfig.get()
        number, overrides = hydra.job.num, list(hydra.overrides.task)
        title = short_title([word for word in overrides if key_of(word) in self.swept_keys])
        job.title = f"{number}: {title}"
        job.sweep = self.run_name
        self._share_cores(hydra)
        score, failure, start = None, None, None
        try:
            if job.settings["chain"] and number > 0:
                job.settings["model"]["weights"] = os.path.relpath(self._model_of(number - 1), job.places.root)
            score, start = run_and_score(job, self.stage), passing_start(job)
        except Exception as error:
            if not isinstance(error, RecaffeError):
                traceback.print_exc()
            failure = str(error) or type(error).__name__
            print(f"recaffe: error: job {number}: {failure}", file=sys.stderr)
        outcome = {"job": number, "title": title, "overrides": overrides, "folder": str(job.folder), "start": start}
        write_json(self.folder / str(number) / OUTCOME, {**outcome, "score": score, "failure": failure})
        gc.collect()  # A net and its data layer are cycles of few objects and much memory, which Python finds late.
        return math.nan if failure else score

    def outcomes(self) -> list[dict[str, Any]]:
        """The best first, and failures last."""
        outcomes = [read_json(path) for path in self.folder.glob(f"*/{OUTCOME}")]
        return sorted(outcomes, key=lambda each: (bool(each["failure"]), -(each["score"] or 0), each["job"]))

    def _model_of(self, number: int) -> Path:
        path = self.folder / str(number) / OUTCOME
        if not path.exists():
            raise ConfigError("chain=true runs jobs one after another. Leave out hydra/launcher.")
        outcome = read_json(path)
        if outcome["failure"]:
            raise TrainingError(f"It starts from job {number}, which failed.")
        return Path(outcome["folder"]) / "train" / WEIGHTS

    def _share_cores(self, hydra: Any) -> None:
        """Joblib gives each of its workers one core however few the jobs are, and submitit gives each job them all."""
        launcher = hydra.runtime.choices["hydra/launcher"]
        if self.threads_chosen or launcher not in ("joblib", "submitit_local"):
            return
        import joblib

        at_once = joblib.effective_n_jobs(hydra.launcher.n_jobs) if launcher == "joblib" else math.inf
        threads = max(1, int(joblib.cpu_count(only_physical_cores=True) // min(at_once, self.size or math.inf)))
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)  # torch is not loaded yet.


@contextmanager
def open_sweep(places: Places, stage: str, overrides: list[Override]) -> Iterator[Sweep]:
    """Until all of a sweep's jobs have succeeded, the same command continues it, and skips those that are done."""
    words = [str(override.input_line) for override in overrides]
    name = "sweep-" + value_digest([stage, words, chosen_digest(places.root)])
    note = places.scratch / f"{name}.json"
    swept = [override for override in overrides if override.is_sweep_override()]

    with places.locked(name), ExitStack() as stack:
        if not note.exists():
            write_json(note, {"folder": new_folder(places).name, "run": asdict(RunName.new())})
        unfinished = read_json(note)
        folder, run = places.scratch / "runs" / unfinished["folder"], RunName(**unfinished["run"])
        keys, size = [each.key_or_group for each in swept], math.prod(len(listed_values(each)) for each in swept)
        sweep = Sweep(stage, folder, keys, size, "OMP_NUM_THREADS" in os.environ, run)
        if stage in SCORED:
            title = "sweep " + short_title([str(override.input_line) for override in swept])
            tags = {"command": shlex.join(sys.argv), "outputs": str(folder)}
            parent = stack.enter_context(mlflow_run(title, tags=tags, run=run, project=places.project))
            sweep.run_name = parent.run
        for stale in folder.glob(f"*/{OUTCOME}"):
            stale.unlink()

        try:
            yield sweep
        finally:
            outcomes = sweep.outcomes()
            print(ranking(outcomes), end="")
        if failures := sum(bool(outcome["failure"]) for outcome in outcomes):
            raise TrainingError(f"{failures} of {len(outcomes)} jobs failed. The same command tries only those again.")
        note.unlink()


def listed_values(override: Override) -> list[str]:
    """Empty for a glob or an interval, which Hydra's sweeper expands."""
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if override.value_type in (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP):
        return []
    return list(override.sweep_string_iterator())
