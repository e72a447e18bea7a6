"""Names for jobs and runs, which begin with what tells them apart: MLflow's table shows only the start of a name."""

import re
from collections.abc import Sequence

_LONG_NUMBER = re.compile(r"-?\d+\.\d{8,}(e[-+]?\d+)?")


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def short_title(overrides: Sequence[str]) -> str:
    """Without the sections, where that is clear, and without the last digits of a number that was drawn at random."""
    keys = [key_of(override) for override in overrides]
    endings = [key.rpartition(".")[2] for key in keys]
    words = []
    for key, ending, override in zip(keys, endings, overrides, strict=True):
        value = override.partition("=")[2]
        value = f"{float(value):.4g}" if _LONG_NUMBER.fullmatch(value) else value
        words.append(f"{ending if endings.count(ending) == 1 else key}={value}")
    return " ".join(words)
