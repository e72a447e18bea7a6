"""A CSV of run lengths, as on Kaggle: a row has an image, perhaps a class, and pairs of a start from 1 and a length."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from recaffe.data.images import IMAGE_SUFFIXES, Raster
from recaffe.data.sources.canvas import Canvas
from recaffe.data.sources.export import Entry, Export, Files, Malformed, head_of, well_formed
from recaffe.data.sources.masks import Mask
from recaffe.data.sources.readers.strides import likeliest_stride
from recaffe.data.sources.source import Pair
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
_TRIED_IMAGES = 30


@dataclass(frozen=True)
class _Runs:
    """One image's part of the table."""

    rows: list[tuple[str, str, str]]
    """The place, the class and the runs of each row that has any."""
    order: str

    def __call__(self, image: Raster) -> Mask:
        canvas, area = Canvas(image), math.prod(image.size)
        for place, label, text in self.rows:
            with well_formed(place, TITLE):
                edges = _edges(text)
                if edges[-1] > area + 1:
                    raise Malformed(f"the runs go beyond the pixels from 1 to {area:,}, as if for a larger image")
                steps = np.diff(edges, prepend=1, append=area + 1)
                inside = np.repeat(np.arange(len(steps)) % 2 > 0, steps)
                canvas.patch(label, inside.reshape(image.size, order="F" if self.order == "columns" else "C"))
        return canvas.mask(TITLE, has_depth=False, upright=False)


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
    _refuse_other_sizes(export.pairs, files.config.read_as)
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
        yield Entry(name, path, _Runs([row for row in rows if row[2].lower() not in _EMPTY], order))


def _cell(row: dict[str, str], titles: str, default: str = "") -> str:
    return row[key] if (key := _column(row, titles)) else default


def _column(keys: Iterable[str], titles: str) -> str:
    """The first that fits, where a bare `id` comes last."""
    return min((key for key in keys if re.fullmatch(titles, key)), key=lambda key: key == "id", default="")


def _edges(text: str) -> np.ndarray:
    """Each run's start, and the pixel after its end."""
    edges = np.array(text.strip("[]").replace(",", " ").split(), np.int64).reshape(-1, 2).cumsum(axis=1).ravel()
    if edges[0] < 1 or (np.diff(edges) < 0).any():
        raise Malformed("the runs must follow each other, from the pixel 1 on")
    return edges


def _refuse_other_sizes(pairs: list[Pair], chosen: str) -> None:
    """The table gives no sizes, and on an image that was resized since, its runs would draw stripes."""
    tried = []
    drawn = ((pair, pair.draw.rows) for pair in pairs if isinstance(pair.draw, _Runs) and pair.draw.rows)
    for pair, rows in islice(drawn, _TRIED_IMAGES):
        place, _, text = max(rows, key=lambda row: len(row[2]))
        with well_formed(place, TITLE):
            edges = _edges(text)
        size = pair.opened().size
        if all(strides := [likeliest_stride(edges, side) for side in size]):
            tried.append((pair, size, strides))
    # Thin shapes that all slant one way shift the stride a little, so a user who has chosen gets more room.
    slack = 0.15 if chosen else 0.01
    if tried and (abs(np.median([np.divide(strides, size) for _, size, strides in tried], axis=0) - 1) > slack).all():
        pair, (height, width), strides = min(tried, key=lambda each: len({*each[1]} & {*each[2]}))
        raise DataError(
            f"The runs in {pair.mask} fit the images neither by columns nor by rows. Those for {pair.image}, which is "
            f"{width}×{height}, suit a side of about {strides[0]:,} pixels. Give the images at the size at which they "
            "were labelled." + ("" if chosen else " If they have it, pass --read-as columns or --read-as rows.")
        )
