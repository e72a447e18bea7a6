"""What a stage script is given. It reaches only what the stage's fingerprint covers."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from recaffe.errors import ConfigError
from recaffe.segmentation.tracker import Tracker
from recaffe.workflow.job import Job
from recaffe.workflow.pipeline import FREE_KEYS, STAGES


class Settings:
    """The stage's own keys of the config, with absolute paths."""

    def __init__(self, job: Job, name: str) -> None:
        self._name = name
        self.locate, self.in_sweep = job.places.locate, job.sweep is not None
        self.check_functions = job.check_functions
        vars(self).update({key: deepcopy(getattr(job.config, key)) for key in (*STAGES[name].keys, *FREE_KEYS)})

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        raise ConfigError(
            f"stages/{self._name}.py reads config.{key}, but a change to that would not run it again. "
            f"It may read: {', '.join((*STAGES[self._name].keys, *FREE_KEYS))}."
        )


class Stage:
    def __init__(self, job: Job, name: str, out: Path, tracker: Tracker | None = None) -> None:
        self._job, self._name = job, name
        self.config = Settings(job, name)
        self.out = out
        """The folder to fill."""
        self.tracker = tracker or Tracker()
        """Logs to the MLflow run in `train` and `score`, and nowhere in the other stages."""

    def input(self, name: str) -> Path:
        """The folder that an earlier stage filled."""
        if name not in (inputs := STAGES[self._name].inputs):
            raise ConfigError(
                f'stages/{self._name}.py reads the output of "{name}", but a change to that would not run it again. '
                f"It may read: {', '.join(inputs) or 'none'}."
            )
        return self._job.input(name)


Build = Callable[[Stage], None]
