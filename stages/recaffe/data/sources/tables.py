"""Tables with a header, as spreadsheets save them."""

import warnings
from io import StringIO
from pathlib import Path

from recaffe.errors import FormatError
from recaffe.formats.lists import numbered_lines


def read_table(path: Path) -> dict[int, dict[str, str]]:
    """Each row under its line's number, with its cells under their titles. Empty rows are passed over."""
    import pandas as pd  # The standard library's reader has a limit on a cell's length, for the whole process.

    lines = [(number, line) for number, line in numbered_lines(path) if line.strip(',;"')]
    if not lines:
        return {}
    text, delimiter = "\n".join(line for _, line in lines), max(",;\t", key=lines[0][1].count)
    try:
        with warnings.catch_warnings(action="error"):  # Pandas would drop a row's surplus cells.
            table = pd.read_csv(
                StringIO(text), sep=delimiter, dtype=str, na_filter=False, index_col=False, skipinitialspace=True
            )
    except (ValueError, Warning):
        raise FormatError(f"{path} has a row that does not fit its header. Give each row the same cells.") from None
    titles = [title.strip() for title in table.columns]
    rows = (dict(zip(titles, map(str.strip, cells), strict=True)) for cells in table.to_numpy().tolist())
    return dict(zip((number for number, _ in lines[1:]), rows, strict=False))
