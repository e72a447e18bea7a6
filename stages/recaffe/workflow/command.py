"""The stage scripts' command line, which is Hydra's."""

import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from recaffe import process
from recaffe.errors import ConfigError, RecaffeError, explaining_memory
from recaffe.formats.files import write_text
from recaffe.workflow import config, ranks
from recaffe.workflow.departures import departing_title
from recaffe.workflow.job import PLACE_KEYS, Job
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.places import LOCAL, Places, shown
from recaffe.workflow.resolved import RESOLVED, changes_since, resolved_text
from recaffe.workflow.scripts import Scripts
from recaffe.workflow.stage import Build
from recaffe.workflow.sweeps.plans import Plan, checked_overrides
from recaffe.workflow.sweeps.running import SCORED, new_folder, open_sweep, run_and_score
from recaffe.workflow.sweeps.studies import study_arguments
from recaffe.workflow.tracking.delivery import catch_up
from recaffe.workflow.trainings import Trainings
from recaffe.workflow.workspace.manifest import check_workspace, tell_of_other_build

SWEEP_FLAGS = {"-m", "--multirun", "hydra.mode=MULTIRUN"}


def configure(script: str) -> None:
    """Writes resolved.yaml, once all is checked: after that, DVC deletes the outputs of the stages that must run."""
    places = Places(Path(script).resolve().parents[1])
    with _reported():
        if sys.argv[1:]:
            raise ConfigError("configure takes no arguments. It reads params.yaml, and writes resolved.yaml.")
        check_workspace(places.root)
        tell_of_other_build(places.root)
        job = Job(places, Scripts(places.root), config.compose(places.root), places.artifacts)
        _check_lasting(job)
        text = resolved_text(job.values, {stage: job.digests_of(stage) for stage in STAGES})
        Trainings(places).keep_tracked()
        write_text(places.root / RESOLVED, text)
        for path, place in places.elsewhere.items():
            print(f"{LOCAL} says that {path} is at {place}")
        for stage, lack in job.absent.items():
            print(f"{lack} That matters only if {stage} has to run again.")
        catch_up(places.project)


def run_stage(script: str, build: Build) -> None:
    """Runs the `build` function of a script in a workspace's stages/ folder, once or as a sweep."""
    places, stage = Places(Path(script).resolve().parents[1]), Path(script).stem
    root = places.root
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us.
    process.skip_last_collection()
    with _reported(), ExitStack() as stack, config.explained():
        check_workspace(root)
        if stage not in STAGES:
            raise ConfigError(f"{script} is no stage. Only these can use run_stage: {', '.join(STAGES)}.")
        scripts = Scripts(root, {stage: build})
        if sys.argv[1:2] == [ranks.FLAG]:
            ranks.work_as_described(places, scripts, build, sys.argv[2])
            return
        overrides = checked_overrides(root, [word for word in sys.argv[1:] if "=" in word and word[0] != "-"])
        config.register(root)  # A mistake in params.yaml opens no sweep.
        sweep, sweeping = None, bool(SWEEP_FLAGS & set(sys.argv))
        if ranks.launched() and (sweeping or stage != "train"):
            raise ConfigError("torchrun can start only one run of stages/train.py. In a sweep, set processes=N.")
        if not any(override.key_or_group == "tracked" for override in overrides):
            tell_of_other_build(root)
        elif sweeping:
            raise ConfigError("A sweep leaves artifacts/ to DVC. Remove tracked= from the command.")
        if sweeping:
            plan = Plan.of(root, overrides)
            sweep = stack.enter_context(open_sweep(places, scripts, stage, plan))
            if plan.is_study:
                sys.argv[1:] = study_arguments(plan, sys.argv[1:])
        folder = str(sweep.folder if sweep else new_folder(places))
        config.register(root, {"job": {"name": stage}, "run": {"dir": folder}, "sweep": {"dir": folder}})

        @hydra.main(str(root / "conf"), "main", version_base="1.3")
        def main(composed: DictConfig) -> float | None:
            job = Job(places, scripts, config.plain(composed), Path(HydraConfig.get().runtime.output_dir))
            if sweep:
                return sweep.run(job)
            with _reported():  # Before Hydra adds a line of its own.
                _run_alone(job, stage, build)
            return None

        with _unchecked_help():
            main()


@contextmanager
def _unchecked_help() -> Iterator[None]:
    """argparse checks that each help is text, and Hydra 1.3 has one that becomes text only when it is shown."""
    ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        yield
    finally:
        del ArgumentParser._check_help  # type: ignore[attr-defined]


@contextmanager
def _reported() -> Iterator[None]:
    """Ends with one line for what a user can put right. SIGTERM acts as Ctrl-C does, so that partial outputs go."""
    try:
        with explaining_memory(), process.handling({"SIGTERM": lambda: signal.default_int_handler(0, None)}):
            yield
    except RecaffeError as error:
        sys.exit(f"recaffe: error: {error}")
    except OSError as error:
        sys.exit(f"recaffe: error: {error}. Check the path, its permissions and free space.")
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        sys.exit(130)


def _check_lasting(job: Job) -> None:
    """A tracked run must be repeatable from what Git and DVC hold."""
    for key in PLACE_KEYS:
        section, name = key.split(".")
        if (path := getattr(getattr(job.config, section), name)) and job.places.is_passing(Path(path)):
            raise ConfigError(
                f"{key} is {shown(Path(path))}, but what is in scratch/ and artifacts/ gets replaced or deleted. "
                f"Copy its folder into data/, `dvc add` the copy, and set {key} to that."
            )


def _run_alone(job: Job, stage: str, build: Build) -> None:
    with suppress(OSError):
        job.folder.rmdir()  # Hydra made it, and it may never be needed.

    if ranks.launched():
        job.settings["processes"] = int(os.environ["WORLD_SIZE"])
    if job.config.chain:
        raise ConfigError("chain is set, but does nothing outside a sweep. Add -m, or remove it.")
    if job.config.tracked:
        job.folder = job.places.artifacts
        # DVC records the output under the values in resolved.yaml, so the stage must run with exactly those.
        if changed := changes_since(job.places, stage, job.values, job.digests_of(stage)):
            raise ConfigError(f"{RESOLVED} is out of date for {stage}: {', '.join(changed)} changed. Run `dvc repro`.")
    if stage == "train":
        job.title = departing_title(job, HydraConfig.get().overrides.task)
    if ranks.rank() != 0:
        ranks.follow(job, build)
    elif job.config.tracked:
        job.run(stage)
    else:
        run_and_score(job, stage)
        print(f"The outputs are in {shown(job.folder)}")
        if stage not in SCORED:
            catch_up(job.places.project)
