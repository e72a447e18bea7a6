"""Setting Optuna's sweeper up, so that it looks for what the ranking rewards, and can go on after an interruption."""

from dataclasses import asdict
from itertools import product
from typing import Any

from hydra.core.override_parser.types import Override, ValueType

from recaffe.errors import ConfigError
from recaffe.workflow.config import Config, flattened
from recaffe.workflow.sweeps.outcomes import REPEAT_KEYS
from recaffe.workflow.sweeps.plans import Plan, listed_values
from recaffe.workflow.titles import key_of

FAILED_SCORE = 0.0
"""The worst mean IU. Optuna learns nothing from a trial without a value, and would keep trying the rates that fail."""


def check_study(plan: Plan) -> None:
    """Also refuses, outside a study, what only a study can do."""
    if not plan.is_study:
        for override in plan.swept.values():
            if override.value_type == ValueType.INTERVAL_SWEEP:
                raise ConfigError(f"{override.input_line} is an interval. List values, or add hydra/sweeper=optuna.")
        return
    sweeper, searched = plan.hydra.sweeper, [key for key in plan.swept if key not in REPEAT_KEYS]
    for word in plan.words:
        if key_of(word) == "hydra.sweeper.direction" and word.partition("=")[2] != "maximize":
            raise ConfigError(f"{word} would not look for the best mean IU. Leave it out.")
    for key in searched:
        _check_range(plan.swept[key])
        if key.partition(".")[0] in ("dataset", "folds"):
            raise ConfigError(
                f"Optuna would choose {key} by how easy it makes the scored images. Give it one value for each search."
            )
    if not (searched or sweeper.get("search_space") or sweeper.get("custom_search_space")):
        raise ConfigError("Optuna has nothing to choose. Add a range, such as 'loss.dice=interval(0,1)'.")
    if "chain" in plan.overrides and listed_values(plan.overrides["chain"]) != ["False"]:
        raise ConfigError("chain=true needs its jobs in a known order, which Optuna's are not. Leave one of them out.")
    if sweeper.storage:
        raise ConfigError(
            "hydra.sweeper.storage is set, but the Optuna that Hydra uses cannot open a database with this SQLAlchemy. "
            "Leave it out: the same command goes on with a search, and a larger n_trials extends it."
        )
    for key in "n_trials", "n_jobs":
        if sweeper[key] < 1:
            raise ConfigError(f"hydra.sweeper.{key} is {sweeper[key]}. Make it 1 or more.")


def repeats_of_trial(plan: Plan) -> list[dict[str, int]]:
    """Each trial runs all the listed seeds and folds. Left to choose among them, Optuna would find the luckiest."""
    choices = {}
    for key in _repeated(plan):
        values = listed_values(plan.swept[key])
        if not values or not all(value.isdecimal() for value in values):
            raise ConfigError(
                f"{plan.swept[key].input_line} is no list of whole numbers. Each trial is averaged over its values, "
                f"so list them, as in {key}=1,2."
            )
        choices[key] = dict.fromkeys(map(int, values))
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def study_arguments(plan: Plan, arguments: list[str]) -> list[str]:
    """The command line that Hydra is to see."""
    import optuna  # Before Hydra sets up logging, which would show what Optuna's imports log.

    optuna.logging.set_verbosity(optuna.logging.WARNING)  # Hydra repeats the rest.
    sweeper, repeated = plan.hydra.sweeper, _repeated(plan)
    added = ["hydra.sweeper.direction=maximize"]
    added += [f"~hydra.sweeper.params.{key}" for key in repeated if key in (sweeper.params or {})]
    if sweeper.sampler.get("seed", 0) is None:
        # The same scores then lead to the same trials, whose models are found: a search needs no saved state.
        added.append("hydra.sweeper.sampler.seed=1")
    kept = [word for word in arguments if key_of(word) not in repeated]
    # Hydra wants all overrides in one row, which an option may follow.
    end = max((index + 1 for index, word in enumerate(kept) if word in plan.words), default=len(kept))
    return [*kept[:end], *added, *kept[end:]]


def _check_range(override: Override) -> None:
    values: Any = override.value()
    if override.value_type == ValueType.GLOB_CHOICE_SWEEP:
        raise ConfigError(f"Optuna cannot expand {override.input_line}. List the presets, with commas between them.")
    is_whole = type(flattened(asdict(Config())).get(override.key_or_group)) is int
    if override.is_interval_sweep() and is_whole and not isinstance(values.start, int):
        raise ConfigError(
            f"{override.input_line} gives fractions. "
            "For whole numbers, use range(LOW,HIGH,STEP) or int(interval(LOW,HIGH))."
        )
    if override.is_interval_sweep() and "log" in values.tags and values.start <= 0:
        raise ConfigError(f"{override.input_line} is on a log scale. Make its lower end above 0.")
    if (override.is_interval_sweep() and values.start > values.end) or (
        override.is_range_sweep() and (values.start > values.stop or values.step <= 0)
    ):
        raise ConfigError(f"{override.input_line} does not go upwards. Give its lower end first.")


def _repeated(plan: Plan) -> list[str]:
    return [key for key in plan.swept if key in REPEAT_KEYS]
