"""A CSV of run lengths, as on Kaggle: a row has an image, perhaps a class, and pairs of a start from 1 and a length."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from recaffe.data.images import IMAGE_SUFFIXES, Raster
from recaffe.data.sources.canvas import Canvas
from recaffe.data.sources.export import Entry, Export, Files, Malformed, head_of, well_formed
from recaffe.data.sources.masks import Mask
from recaffe.data.sources.tables import header_place, read_table
from recaffe.errors import DataError

TITLE = "run lengths"

ORDERS = ["columns", "rows"]

_RUNS = "encodedpixels|rle(mask)?|maskrle|encoding|segmentation|annotation"
_IMAGE = "(image|img|file)(id|name)?|id"
_CLASS = "(class|label|category)(id|name)?|celltype|organ"
_IMAGE_AND_CLASS = "image(id)?(class(id)?|label)"
_COLUMNS = (_RUNS, f"{_IMAGE}|{_IMAGE_AND_CLASS}")
_EMPTY = ("", "-1", "nan")


def recognises(files: Files) -> bool:
    return bool(_paths(files))


def read(files: Files) -> Export:
    """Nothing in the file says whether the runs go down the columns or along the rows."""
    order = files.config.read_as or ORDERS[0]
    if order not in ORDERS:
        raise DataError(f'--read-as (read_as) is "{order}". For run lengths, give columns or rows.')
    tables = {path: read_table(path, *_COLUMNS) for path in _paths(files)}
    export = files.export(entry for path, table in tables.items() for entry in _entries(path, table, order))
    for path, table in tables.items():
        keys = next(iter(table.values()))
        if len(keys) > len(_COLUMNS) and not _column(keys, f"{_CLASS}|{_IMAGE_AND_CLASS}"):
            export.notes.append(f"All runs in {path} are one class. If a column gives their classes, head it `class`.")
    export.readings = [] if files.config.read_as else ORDERS
    return export


def _paths(files: Files) -> list[Path]:
    tables = (path for path in files.annotations(".csv", ".tsv") if "submission" not in path.name.lower())
    return [path for path in tables if _has_runs(head_of(path).strip().splitlines())]


def _has_runs(lines: list[str]) -> bool:
    """A list of pairs may have the same titles."""
    place = header_place(lines, *_COLUMNS) or header_place(lines[:1], _RUNS)
    if place is None:
        return False
    row = "".join(lines[place + 1 : place + 2]).lower()
    return sum(row.count(suffix) for suffix in (*IMAGE_SUFFIXES - {".jpe", ".tiff"}, ".npy")) < 2


def _entries(path: Path, table: dict[int, dict[str, str]], order: str) -> Iterator[Entry]:
    by_image = defaultdict(list)
    for number, row in table.items():
        if joined := _cell(row, _IMAGE_AND_CLASS):
            name, _, label = joined.rpartition("_")
        else:
            name, label = _cell(row, _IMAGE) or "", _cell(row, _CLASS, "foreground")
        if not name:
            raise DataError(f"{path}:{number} names no image. Give each row one, in a column headed `image`.")
        by_image[name].append((f"{path}:{number}", label, _cell(row, _RUNS)))
    for name, rows in by_image.items():
        yield Entry(name, path, partial(_mask, rows, order))


def _cell(row: dict[str, str], titles: str, default: str = "") -> str:
    return row[key] if (key := _column(row, titles)) else default


def _column(keys: Iterable[str], titles: str) -> str:
    """The first that fits, where a bare `id` comes last."""
    return min((key for key in keys if re.fullmatch(titles, key)), key=lambda key: key == "id", default="")


def _mask(rows: list[tuple[str, str, str]], order: str, image: Raster) -> Mask:
    canvas, area = Canvas(image), math.prod(image.size)
    for place, label, text in rows:
        if text.lower() in _EMPTY:
            continue
        with well_formed(place, TITLE):
            starts, lengths = np.array(text.strip("[]").replace(",", " ").split(), np.int64).reshape(-1, 2).T
            ends = starts + lengths
            if (starts[1:] < ends[:-1]).any() or starts[0] < 1 or lengths.min() < 0 or ends[-1] > area + 1:
                raise Malformed(f"the runs must follow each other, within the pixels from 1 to {area:,}")
            steps = np.diff(np.column_stack([starts, ends]).ravel(), prepend=1, append=area + 1)
            inside = np.repeat(np.arange(len(steps)) % 2 > 0, steps)
            canvas.patch(label, inside.reshape(image.size, order="F" if order == "columns" else "C"))
    return canvas.mask(TITLE, has_depth=False, upright=False)
