"""Hydra's multirun, with an MLflow parent, jobs that fail alone, a ranking, and resumption."""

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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, ValueType

from recaffe.errors import ConfigError, RecaffeError, TrainingError
from recaffe.formats.files import read_json, read_text, write_json
from recaffe.workflow.config import GROUPS
from recaffe.workflow.digests import value_digest
from recaffe.workflow.job import Job, locked, project_of
from recaffe.workflow.tracking import mlflow_run

SCORED = ("train", "score")
OUTCOME = "outcome.json"


def new_folder(project: Path) -> Path:
    return project / "scratch" / "runs" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"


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
    parent_run: str | None = None

    def run(self, job: Job) -> float | None:
        """Runs a job, and writes down how it ended. Returns its score, for Hydra's sweepers to optimise."""
        hydra = HydraConfig.get()
        number, overrides = hydra.job.num, list(hydra.overrides.task)
        title = _title([word for word in overrides if _key(word) in self.swept_keys])
        job.title = f"{number}: {title}"
        job.parent_run = self.parent_run
        self._share_cores(hydra)
        score, failure = None, None
        try:
            if job.settings["chain"] and number > 0:
                job.settings["model"]["weights"] = weights = os.path.relpath(self._model_of(number - 1), job.root)
                overrides.append(f"model.weights={weights}")
            score = run_and_score(job, self.stage)
        except Exception as error:
            if not isinstance(error, RecaffeError):
                traceback.print_exc()
            failure = str(error) or type(error).__name__
            print(f"recaffe: error: job {number}: {failure}", file=sys.stderr)
        outcome = {"job": number, "title": title, "overrides": overrides, "folder": str(job.folder)}
        write_json(self.folder / str(number) / OUTCOME, {**outcome, "score": score, "failure": failure})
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
        return Path(outcome["folder"]) / "train" / "model.caffemodel"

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
def open_sweep(root: Path, stage: str, overrides: list[Override]) -> Iterator[Sweep]:
    """Until all of a sweep's jobs have succeeded, the same command continues it, and skips those that are done."""
    project = project_of(root)
    words = [str(override.input_line) for override in overrides]
    name = "sweep-" + value_digest([stage, words, read_text(root / "params.yaml")])
    note = project / "scratch" / f"{name}.json"
    swept = [override for override in overrides if override.is_sweep_override()]

    with locked(project, name), ExitStack() as stack:
        unfinished = read_json(note) if note.exists() else {"folder": new_folder(project).name}
        folder = project / "scratch" / "runs" / unfinished["folder"]
        keys = [override.key_or_group for override in swept]
        sweep = Sweep(stage, folder, keys, _size(swept), threads_chosen="OMP_NUM_THREADS" in os.environ)
        if stage in SCORED:
            title = "sweep " + _title([str(override.input_line) for override in swept])
            tags = {"command": shlex.join(sys.argv), "outputs": str(folder)}
            parent = stack.enter_context(mlflow_run(title, tags=tags, run_id=unfinished.get("run"), project=project))
            sweep.parent_run = parent.run_id
        write_json(note, {"folder": folder.name, "run": sweep.parent_run})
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


def ranking(outcomes: list[dict[str, Any]]) -> str:
    if not outcomes:
        return ""
    lines = ["", "job  val mean IU  settings"]
    for outcome in outcomes:
        score = "failed" if outcome["failure"] else "-" if outcome["score"] is None else f"{outcome['score']:.4f}"
        lines.append(f"{outcome['job']:3}  {score:>11}  {outcome['title']}")
    best = outcomes[0]
    lines.append(f"\nThe outputs, by job number, are in {os.path.relpath(Path(best['folder']).parent)}")
    if best["score"] is not None:
        lines.append(f"To make job {best['job']} the tracked run:\n  {_tracking_command(best['overrides'])}")
    return "\n".join(lines) + "\n"


def _tracking_command(overrides: list[str]) -> str:
    words = ["dvc", "exp", "run"]
    for override in overrides:
        if _key(override) != "chain":
            words += ["-S", override if _key(override) in GROUPS else "++overrides." + override.lstrip("+")]
    return shlex.join(words)


def _title(overrides: list[str]) -> str:
    """Without the sections, where that is clear: MLflow's table shows only the start of a name."""
    endings = [_key(override).rpartition(".")[2] for override in overrides]
    if len(set(endings)) < len(endings):
        return " ".join(overrides)
    return " ".join(f"{key}={word.partition('=')[2]}" for key, word in zip(endings, overrides, strict=True))


def _key(override: str) -> str:
    return override.lstrip("+").partition("=")[0]


def _size(swept: list[Override]) -> int:
    return math.prod(len(listed_values(override)) for override in swept)


def listed_values(override: Override) -> list[str]:
    """Empty for a glob or an interval, which Hydra's sweeper expands."""
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if override.value_type in (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP):
        return []
    return list(override.sweep_string_iterator())
