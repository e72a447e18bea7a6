"""What a sweep will vary, and who runs it, from the command line and from Hydra's own config."""

import importlib.util
import math
from dataclasses import dataclass
from pathlib import Path

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, ValueType
from omegaconf import DictConfig

from recaffe.errors import ConfigError
from recaffe.workflow import config
from recaffe.workflow.titles import short_title

_PLUGINS = {
    "hydra/sweeper=optuna": ("optuna", "hydra-optuna-sweeper"),
    "hydra/launcher=joblib": ("launchers", "hydra-joblib-launcher"),
    "hydra/launcher=submitit_local": ("launchers", "hydra-submitit-launcher"),
    "hydra/launcher=submitit_slurm": ("launchers", "hydra-submitit-launcher"),
}


@dataclass
class Plan:
    words: list[str]
    """All the overrides, as they were written."""
    overrides: dict[str, Override]
    """Those of our own keys."""
    hydra: DictConfig

    @classmethod
    def of(cls, root: Path, given: list[Override]) -> "Plan":
        """`given` are on the command line. They come after those in hydra.sweeper.params."""
        hydras = [_checked_for_hydra(each) for each in given if each.key_or_group.startswith("hydra")]
        with hydra.initialize_config_dir(str(root / "conf"), version_base="1.3"):
            settings = hydra.compose("main", hydras, return_hydra_config=True).hydra
        params = settings.sweeper.get("params") or {}
        every = [*checked_overrides(root, [f"{key}={value}" for key, value in params.items()]), *given]
        ours = {each.key_or_group: each for each in every if not each.key_or_group.startswith("hydra")}
        return cls([str(each.input_line) for each in every], ours, settings)

    @property
    def swept(self) -> dict[str, Override]:
        return {key: override for key, override in self.overrides.items() if override.is_sweep_override()}

    @property
    def is_study(self) -> bool:
        """Whether Optuna chooses the jobs."""
        return "optuna" in self.hydra.sweeper._target_

    @property
    def batch_size(self) -> int:
        """How many jobs the launcher is given at a time, or 0 if the overrides do not tell."""
        if self.is_study:
            return min(self.hydra.sweeper.n_jobs, self.hydra.sweeper.n_trials)
        return math.prod(len(listed_values(override)) for override in self.swept.values())

    @property
    def title(self) -> str:
        swept_first = sorted(self.overrides.values(), key=lambda override: not override.is_sweep_override())
        return "sweep " + short_title([str(override.input_line) for override in swept_first])


def checked_overrides(root: Path, words: list[str]) -> list[Override]:
    """Hydra would refuse a wrong name too, but by advising to add it with a plus."""
    overrides = OverridesParser.create().parse_overrides(words)
    for override in overrides:
        key = override.key_or_group
        if key in config.GROUPS:
            for name in listed_values(override):
                config.check_preset(root, key, name)
        elif not key.startswith("hydra"):
            config.check_key(key)
    return overrides


def listed_values(override: Override) -> list[str]:
    """Empty for a glob or an interval, which Hydra's sweeper expands."""
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if override.value_type in (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP):
        return []
    return list(override.sweep_string_iterator())


def _checked_for_hydra(override: Override) -> str:
    word = str(override.input_line)
    if override.is_sweep_override():
        raise ConfigError(f"{word} lists several values, but Hydra's own keys cannot be swept. Give it one.")
    if word in _PLUGINS:
        extra, package = _PLUGINS[word]
        module = f"hydra_plugins.{package.replace('-', '_')}"
        if not (importlib.util.find_spec("hydra_plugins") and importlib.util.find_spec(module)):
            raise ConfigError(f"{word} needs the extra `{extra}`. Install it with `pip install '{package}<1.4'`.")
    return word
