"""Tables for people to open in a spreadsheet."""

import csv
import math
from collections.abc import Mapping, Sequence

from recaffe.formats.files import PathLike, output_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: PathLike, rows: Sequence[Mapping[str, object]]) -> None:
    """CSV, with a column for each key of any row. Excel takes a file for UTF-8 only by its BOM."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with output_file(path) as partial, partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    if isinstance(value, float):
        return round(float(value), 6) if math.isfinite(value) else None
    return value
