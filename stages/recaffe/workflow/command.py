"""The stage scripts' command line, which is Hydra's."""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from recaffe.errors import ConfigError
from recaffe.workflow import config, ranks
from recaffe.workflow.exits import reported
from recaffe.workflow.job import Job, project_of
from recaffe.workflow.resolved import check_resolved, write_resolved
from recaffe.workflow.sweeps import listed_values, new_folder, open_sweep, run_and_score

SWEEP_FLAGS = {"-m", "--multirun", "hydra.mode=MULTIRUN"}


def configure(script: str) -> None:
    root = Path(script).resolve().parents[1]
    with reported():
        if sys.argv[1:]:
            raise ConfigError("configure takes no arguments. It reads params.yaml, and writes resolved.yaml.")
        job = Job(root, config.compose(root), root / "artifacts")
        write_resolved(job)
        job.clear_recorded_work()


def run_stage(script: str) -> None:
    """Runs the `build` function of a script in a workspace's stages/ folder, once or as a sweep."""
    root, stage = Path(script).resolve().parents[1], Path(script).stem
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us.
    with reported(), ExitStack() as stack, config.explained():
        overrides = _checked_overrides(root)
        config.register(root)  # A mistake in params.yaml opens no sweep.
        sweep, sweeping = None, bool(SWEEP_FLAGS & set(sys.argv))
        if ranks.launched() and (sweeping or stage != "train"):
            raise ConfigError("torchrun can start only one run of stages/train.py. In a sweep, set processes=N.")
        if sweeping:
            if any(override.key_or_group == "tracked" for override in overrides):
                raise ConfigError("A sweep leaves artifacts/ to DVC. Remove tracked= from the command.")
            sweep = stack.enter_context(open_sweep(root, stage, overrides))
        folder = str(sweep.folder if sweep else new_folder(project_of(root)))
        config.register(root, {"job": {"name": stage}, "run": {"dir": folder}, "sweep": {"dir": folder}})

        @hydra.main(str(root / "conf"), "main", version_base="1.3")
        def main(composed: DictConfig) -> float | None:
            job = Job(root, config.plain(composed), Path(HydraConfig.get().runtime.output_dir))
            if sweep:
                return sweep.run(job)
            with reported():  # Before Hydra adds a line of its own.
                _run_alone(job, stage)
            return None

        main()


def _checked_overrides(root: Path) -> list[Override]:
    """Those on the command line. Hydra would refuse a wrong name too, but by advising to add it with a plus."""
    words = [word for word in sys.argv[1:] if "=" in word and not word.startswith("-")]
    overrides = OverridesParser.create().parse_overrides(words)
    for override in overrides:
        key = override.key_or_group
        if key in config.GROUPS:
            for name in listed_values(override):
                config.check_preset(root, key, name)
        elif not key.startswith("hydra"):
            config.check_key(key)
    return overrides


def _run_alone(job: Job, stage: str) -> None:
    with suppress(OSError):
        job.folder.rmdir()  # Hydra made it, and it may never be needed.

    if ranks.launched():
        job.settings["processes"] = int(os.environ["WORLD_SIZE"])
    if job.config.tracked:
        job.folder = job.root / "artifacts"
        check_resolved(job, stage)
    if ranks.rank() != 0:
        job.build(stage, None)
    elif job.config.tracked:
        job.clear_recorded_work()
        job.run(stage)
    else:
        run_and_score(job, stage)
        print(f"The outputs are in {os.path.relpath(job.folder)}")
