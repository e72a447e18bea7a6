"""The errors that a user can put right. Each message says where, what was found and what to do."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RecaffeError(Exception):
    """Commands and stages print these without a traceback, and exit with a non-zero status."""


class FormatError(RecaffeError):
    """A file is missing, damaged or of another kind."""


class DataError(RecaffeError):
    """Images, masks or labels cannot be used as they are."""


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
        if isinstance(error, RuntimeError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        raise RecaffeError("There is not enough memory. Lower the batch size, the crop size or the window.") from None


@contextmanager
def located(place: object) -> Iterator[None]:
    """Puts `place` before the message of any error of ours, for code that does not know which file it works on."""
    try:
        yield
    except RecaffeError as error:
        raise type(error)(f"{place}: {error}") from None


def suggestion(found: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    if nearest := get_close_matches(found, names, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from: {', '.join(names)}."
