"""A user's own reader. Its faults are traced to its lines."""

import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from recaffe.data.images import Raster
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.masks import Mask
from recaffe.data.sources.source import Pair
from recaffe.errors import ConfigError, DataError, RecaffeError, last_place_in
from recaffe.formats.files import reading

_MANUAL = 'See "Add a format" in docs/architecture.md.'
_EXAMPLES = {Export: "files.export(entries)", Mask: "Canvas.mask(title)", Raster: "open_image(path)"}


def read_own(files: Files) -> Export:
    path = files.config.format
    with reading(path):
        Path(path).stat()
    with _traced(path):
        read = runpy.run_path(path).get("read")
    if not callable(read):
        raise ConfigError(f"{path} has no function `read`. Write one that takes Files and returns an Export.")
    export = _called(path, read, Export, files)
    if not (isinstance(export.pairs, list) and all(isinstance(pair, Pair) for pair in export.pairs)):
        raise DataError(f"{_place(path, read)}: an Export needs a list of what `files.pair` returns. {_MANUAL}")
    pairs = [
        replace(
            pair,
            draw=pair.draw and partial(_called, path, pair.draw, Mask),
            open=pair.open and partial(_called, path, pair.open, Raster),
        )
        for pair in export.pairs
    ]
    return replace(export, pairs=pairs, format=path)


def _called(path: str, function: Callable[..., Any], wanted: type, *arguments: object) -> Any:
    with _traced(path, function):
        result = function(*arguments)
    if not isinstance(result, wanted):
        raise DataError(
            f"{_place(path, function)}: the function returned {type(result).__name__}, where {wanted.__name__} is "
            f"needed. Return `{_EXAMPLES[wanted]}`. {_MANUAL}"
        )
    return result


@contextmanager
def _traced(path: str, function: object = None) -> Iterator[None]:
    try:
        yield
    except (RecaffeError, MemoryError):
        raise
    except Exception as error:
        place = last_place_in(path, error) or _place(path, function)
        raise DataError(f"{place}: {type(error).__name__}: {error}. Mend the reader. {_MANUAL}") from None


def _place(path: str, function: object) -> str:
    """With the line where the function begins, if that is in the reader's file."""
    code = getattr(getattr(function, "func", function), "__code__", None)
    return f"{path}:{code.co_firstlineno}" if code and code.co_filename == path else path
