"""The errors that a user can put right. Each message says where, what was found and what to do."""

import re
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any

_SHOWN_FAULTS = 20
_LONGEST_FAULT = 2000
"""A file of another kind may be all one line."""


class RecaffeError(Exception):
    """Commands and stages print these without a traceback, and exit with a non-zero status."""


class FormatError(RecaffeError):
    """A file is missing, damaged or of another kind."""


class ReadError(FormatError):
    """A file is there but cannot be read just now, which says nothing about its content."""


class DataError(RecaffeError):
    """Images, masks or labels cannot be used as they are."""


class AbsentError(DataError):
    """Files that the config names are not on this machine."""


class ConfigError(RecaffeError):
    """A setting or an argument is unknown or out of range."""


class NetError(RecaffeError):
    """A net is wrongly defined, or does not fit its inputs or weights."""


class TrainingError(RecaffeError):
    """Training cannot start or go on."""


class OutputError(RecaffeError):
    """An output exists already or cannot be written."""


@contextmanager
def explaining_memory() -> Iterator[None]:
    """For a whole command or stage. Torch's errors are told by their text, as it is too heavy to import here."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search(
            "out of memory|can't allocate memory|_ALLOC_FAILED", str(error)
        ):
            raise
        raise RecaffeError("There is not enough memory. Lower the batch size, the crop size or the window.") from None


@contextmanager
def located(place: object) -> Iterator[None]:
    """Puts `place` before the message of any error of ours, for code that does not know which file it works on."""
    try:
        yield
    except RecaffeError as error:
        raise type(error)(f"{place}: {error}") from None


def refuse_idle(section: str, config: object, choice: str, users: Mapping[str, Collection[str]]) -> None:
    """Refuses a setting that was changed but would do nothing. `users` gives the values of `choice` that heed a key."""
    defaults, chosen = type(config)(), getattr(config, choice)
    for key, heeding in users.items():
        if chosen not in heeding and getattr(config, key) != getattr(defaults, key):
            raise ConfigError(
                f'{section}.{key} is set, but does nothing when {section}.{choice} is "{chosen}". '
                f"It is for {', '.join(heeding)}. Remove it, or choose one of those."
            )


def suggestion(found: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    if nearest := get_close_matches(found, names, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from: {', '.join(names)}."


def fault_list(faults: Sequence[str], remedy: str = "", limit: int | None = _SHOWN_FAULTS) -> str:
    """One message for many faults, so that the user can mend them all before the next run."""
    lines = [fault[:_LONGEST_FAULT] for fault in faults[:limit]]
    if len(faults) > len(lines):
        lines.append(f"… and {len(faults) - len(lines):,} more")
    return "\n".join([*lines, remedy]).strip()


def listed(names: Iterable[object], most: int = 6) -> str:
    """The first few, for a message."""
    texts = list(map(str, names))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if texts[most:] else "") or "none"


def shape_text(shape: Iterable[int], times: str = "x") -> str:
    return times.join(map(str, shape)) or "a scalar"


def from_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ConfigError(
            f"This needs {module.partition('.')[0]}. Install that, or recaffe's `{extra}` extra."
        ) from None


def last_place_in(path: str, error: BaseException) -> str | None:
    """The user's file, with the line of it that led to the error. None if no line did."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    if isinstance(error, SyntaxError) and error.filename == path:
        lines.append(error.lineno)
    return f"{path}:{lines[-1]}" if lines else None
