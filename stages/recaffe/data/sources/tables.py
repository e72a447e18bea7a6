"""Tables with a header, as spreadsheets save them."""

import re
import warnings
from collections.abc import Sequence
from io import StringIO
from pathlib import Path

from recaffe.data.sources import naming
from recaffe.errors import FormatError
from recaffe.formats.lists import numbered_lines

LINES_ABOVE_HEADER = 20
"""At most: a title, details of the export, or Excel's "sep=;"."""


def filled_lines(path: Path) -> list[tuple[int, str]]:
    """Without a spreadsheet's empty rows, and the fence around text that was copied from Markdown."""
    return [(number, line) for number, line in numbered_lines(path) if line.strip(',;" ') and line[:3] != "```"]


def title_key(title: str) -> str:
    """The same for "ImageId", "image_id" and "Image ID"."""
    return re.sub(r'[\s_#"-]', "", naming.loose(title))


def header_place(lines: Sequence[str], *columns: str) -> int | None:
    """The first line of several titles that has all the `columns`, which are patterns for a `title_key`."""
    for place, line in enumerate(lines[: LINES_ABOVE_HEADER + 1]):
        keys = list(filter(None, map(title_key, line.split(_delimiter(line)))))
        if keys[1:] and all(any(re.fullmatch(column, key) for key in keys) for column in columns):
            return place
    return None


def read_table(path: Path, *columns: str) -> dict[int, dict[str, str]]:
    """Each row under its line's number, with its cells under their `title_key`.

    The header is the line that has the `columns`, or else the first.
    """
    import pandas as pd  # The standard library's reader has a limit on a cell's length, for the whole process.

    lines = filled_lines(path)
    lines = lines[header_place([line for _, line in lines], *columns) or 0 :]
    if len(lines) < 2:
        raise FormatError(f"{path} has no rows below a header. Export it again, or remove it.")
    text, delimiter = "\n".join(line for _, line in lines), _delimiter(lines[0][1])
    try:
        with warnings.catch_warnings(action="error"):  # Pandas would drop a row's surplus cells.
            table = pd.read_csv(
                StringIO(text), sep=delimiter, dtype=str, na_filter=False, index_col=False, skipinitialspace=True
            )
    except (ValueError, Warning):
        raise FormatError(
            f"{path} has a row that does not fit its header, on line {lines[0][0]}. Give each row the same cells."
        ) from None
    keys, rows, place = [title_key(title) for title in table.columns], {}, 1
    for cells in table.to_numpy().tolist():
        rows[lines[place][0]] = dict(zip(keys, map(str.strip, cells), strict=True))
        place += 1 + sum(cell.count("\n") for cell in cells)
    return rows


def _delimiter(header: str) -> str:
    return max(",;\t", key=header.count)
