"""A CSV of run lengths, as on Kaggle: a row has an image, perhaps a class, and pairs of a start from 1 and a length."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from recaffe.data.images import IMAGE_SUFFIXES, Raster
from recaffe.data.sources.canvas import Canvas
from recaffe.data.sources.export import Entry, Export, Files, Malformed, head_of, well_formed
from recaffe.data.sources.masks import Mask
from recaffe.data.sources.tables import read_table
from recaffe.errors import DataError

TITLE = "run lengths"

ORDERS = ["columns", "rows"]

_RUNS = r"encoded[ _]?pixels|rle([ _]?mask)?|mask[ _]?rle|encoding|segmentation|annotation"
_HEADER = re.compile(rf'(?:^|[,;\t])[ "]*(?:{_RUNS})[ "]*(?:[,;\t]|$)', re.IGNORECASE)
_IMAGE = r"(image|img|file)[ _]?(id|name)?|id"
_CLASS = r"(class|label|category)[ _]?(id|name)?|cell_type|organ"
_IMAGE_AND_CLASS = r"image(id)?_(class(id)?|label)"
_EMPTY = ("", "-1", "nan")


def recognises(files: Files) -> bool:
    return bool(_paths(files))


def read(files: Files) -> Export:
    """Nothing in the file says whether the runs go down the columns or along the rows."""
    order = files.config.read_as or ORDERS[0]
    if order not in ORDERS:
        raise DataError(f'--read-as (read_as) is "{order}". For run lengths, give columns or rows.')
    export = files.export(entry for path in _paths(files) for entry in _entries(path, order))
    export.readings = [] if files.config.read_as else ORDERS
    return export


def _paths(files: Files) -> list[Path]:
    """A list of pairs may have the same titles."""
    heads = {path: head_of(path).strip().splitlines() or [""] for path in files.annotations(".csv", ".tsv")}
    return [
        path
        for path, (header, *rows) in heads.items()
        if _HEADER.search(header) and "submission" not in path.name.lower()
        if not rows
        or sum(rows[0].lower().count(suffix) for suffix in (*IMAGE_SUFFIXES - {".jpe", ".tiff"}, ".npy")) < 2
    ]


def _entries(path: Path, order: str) -> Iterator[Entry]:
    by_image = defaultdict(list)
    for number, row in read_table(path).items():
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
    """From the first column that fits, where a bare `id` comes last."""
    fitting = sorted((title for title in row if re.fullmatch(titles, title, re.I)), key=lambda t: t.lower() == "id")
    return row[fitting[0]] if fitting else default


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
