"""The pipeline's config: params.yaml chooses, conf/ defines, and the dataclasses here check the result."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from recaffe.data.config import DatasetConfig
from recaffe.errors import ConfigError, located, suggestion
from recaffe.formats.files import read_text
from recaffe.segmentation.config import ModelConfig, PredictionConfig, Recipe
from recaffe.workflow.digests import value_digest

GROUPS = ("dataset", "model", "solver")
SECTIONS = (*GROUPS, "augment", "loss", "prediction")
COMMAND_LINE_KEYS = ("chain", "tracked")


@dataclass
class Config(Recipe):
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    prediction: PredictionConfig = field(default_factory=PredictionConfig)
    chain: bool = False
    """Each job of a sweep starts from the model of the job before. For the command line only."""
    tracked: bool = False
    """Writes to artifacts/. Only dvc.yaml sets this."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, value in flattened(asdict(self)).items():
            _check_size(key, value)
        for section in self.dataset, self.model, self.solver:
            section.check_use()


def _check_size(key: str, value: object) -> None:
    """Caffe's files have no room for a larger number."""
    bits = 63 if key == "seed" else 31
    for number in value if isinstance(value, list) else [value]:
        if isinstance(number, int | float) and not abs(number) < 2**bits:
            raise ConfigError(f"{key} is {value}. Make it a number below {2**bits:,}.")


def match(name: str, choices: Mapping[str, Any]) -> Any:
    """For `${match:NAME, {PATTERN: VALUE, ...}}` in conf/: the value of the first pattern that matches."""
    for pattern, value in choices.items():
        if fnmatchcase(name, pattern):
            return value
    raise ConfigError(f'"{name}" matches none of {", ".join(choices)}. Add a pattern for it.')


OmegaConf.register_new_resolver("match", match, replace=True)


def chosen_digest(root: Path) -> str:
    """Of what params.yaml says, however it is written."""
    choices, values = _read_params(root)
    return value_digest([choices, plain(values)])


def register(root: Path, hydra_settings: Mapping[str, Any] | None = None) -> None:
    """Gives Hydra the config "main": conf/config.yaml with the choices and values of params.yaml."""
    with located("params.yaml"), explained():
        choices, values = _read_params(root)
    defaults = ["config", "params", "_self_", *({f"override {group}": name} for group, name in choices.items())]
    store = ConfigStore.instance()
    store.store("schema", Config)
    store.store("params", values, package="_global_")
    store.store("main", {"defaults": defaults, "hydra": hydra_settings or {}})


def compose(root: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """A workspace's settings, before they are interpolated and checked."""
    register(root)
    with explained(), hydra.initialize_config_dir(str(root / "conf"), version_base="1.3"):
        return plain(hydra.compose("main", list(overrides)))


def plain(composed: DictConfig) -> dict[str, Any]:
    return OmegaConf.to_container(composed)  # type: ignore[return-value]


def typed(settings: Mapping[str, Any]) -> Config:
    # Merging with the schema again catches the unknown keys that `+key=value` gets past Hydra.
    with explained():
        return OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), settings))  # type: ignore[return-value]


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With keys such as `solver.base_lr` in place of the sections."""
    flat = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            flat.update({f"{name}.{key}": inner for key, inner in value.items()})
        else:
            flat[name] = value
    return flat


def check_key(key: str) -> None:
    if key.startswith(("hydra.sweeper.", "hydra.launcher.")):
        part = key.split(".")[1]
        raise ConfigError(f'The chosen {part} has no key "{key}". Check its spelling, or add hydra/{part}=NAME.')
    known = flattened(asdict(Config()))
    if key not in SECTIONS and ".".join(key.split(".")[:2]) not in known:
        same_ending = [name for name in known if name.endswith("." + key.rpartition(".")[2])]
        hint = f'Did you mean "{same_ending[0]}"?' if same_ending else suggestion(key.lower(), [*known, *SECTIONS])
        raise ConfigError(f'There is no key "{key}". {hint}')


def check_preset(root: Path, group: str, name: object) -> None:
    presets = sorted(path.stem for path in (root / "conf" / group).glob("*.yaml"))
    if isinstance(name, Mapping):
        raise ConfigError(
            f"{group} holds values, where the name of a preset belongs: {', '.join(presets)}. "
            f"Values go under overrides, which DVC spells -S ++overrides.{group}.{next(iter(name), 'KEY')}=VALUE."
        )
    if not (root / "conf" / group / f"{name}.yaml").is_file():
        raise ConfigError(
            f'{group} is "{name}", which is not in conf/{group}. {suggestion(str(name).lower(), presets)}'
        )


@contextmanager
def explained() -> Iterator[None]:
    """Turns the errors of YAML, OmegaConf and Hydra into ours."""
    try:
        yield
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        advice = "Join the two" if "duplicate key" in reason else "Save it as UTF-8, and indent with plain spaces"
        raise ConfigError(f"Invalid YAML: {reason}. {advice}.") from None
    except (HydraException, OmegaConfBaseException) as error:
        cause = error.__context__ if isinstance(error, HydraException) else None
        cause = cause if isinstance(cause, OmegaConfBaseException) else error
        key = getattr(cause, "full_key", None)
        preset = re.match(r"In '(.+?)':", str(error))
        with located(f"conf/{preset[1]}.yaml") if preset else nullcontext():
            if key and isinstance(cause, ConfigKeyError | ConfigAttributeError):
                check_key(str(key))
            reason = re.split(r"\n +full_key:|\n+Config search path:", str(cause))[0].rstrip(".")
            if "is not a ListConfig" in reason:
                reason = "a list is needed, in square brackets even for one value, such as [2]"
            raise ConfigError(f"{key}: {reason}. Correct that value." if key else reason) from None


def _read_params(root: Path) -> tuple[dict[str, str], DictConfig]:
    loaded = OmegaConf.create(read_text(root / "params.yaml"))
    if not isinstance(loaded, DictConfig) or not loaded:
        raise ConfigError("It holds no choices. Write one choice on each line, such as `model: resnet18`.")
    choices = plain(loaded)
    overrides = choices.pop("overrides", None) or {}
    for group, name in choices.items():
        if group not in GROUPS:
            hint = suggestion(str(group).lower(), [*GROUPS, "overrides"])
            raise ConfigError(f'There is no choice "{group}". {hint} Single values go, indented, under overrides.')
        check_preset(root, group, "" if name is None else name)
    return choices, _checked_values(overrides)


def _checked_values(overrides: object) -> DictConfig:
    if not isinstance(overrides, Mapping):
        raise ConfigError(f"overrides is {overrides!r}. Give nested values, such as {{solver: {{base_lr: 0.001}}}}.")
    values = OmegaConf.create()
    for key, value in flattened(overrides).items():
        check_key(str(key))
        if key in COMMAND_LINE_KEYS:
            raise ConfigError(f"{key} belongs on the command line. Remove it from overrides.")
        if key not in SECTIONS:
            OmegaConf.update(values, key, value)
        elif value is not None:  # A section whose lines are all commented out is None.
            raise ConfigError(
                f"overrides.{key} is {value!r}. Put that section's keys under it, and a preset at the top."
            )
    OmegaConf.merge(OmegaConf.structured(Config), values)  # Refuses a wrong type here, where the file can be named.
    return values
