"""Caffe's list files: on each line, an image's path and then its label."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from recaffe.errors import DataError, FormatError, fault_list
from recaffe.formats.files import PathLike, read_text

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Entry:
    line: int
    path: str
    labels: tuple[float, ...]

    @property
    def label(self) -> int:
        """0 unless the line has one whole label."""
        return int(self.labels[0]) if self.has_whole_label else 0

    @property
    def has_whole_label(self) -> bool:
        return len(self.labels) == 1 and self.labels[0].is_integer() and abs(self.labels[0]) < 2**31

    def file(self, root: PathLike) -> str:
        """Caffe joins the two with no separator, so a root may also be the start of a name."""
        name = self.path.replace("\\", "/")
        return str(Path(root, name.lstrip("/"))) if root and Path(root).is_dir() else f"{root}{name}"


def read_list(path: PathLike, any_labels: bool = False) -> list[Entry]:
    """Each line has one whole label; or with `any_labels`, the same count of any numbers as the other lines."""
    lines = numbered_lines(path)
    if not lines:
        raise DataError(f"{path} is empty. Write one image a line: its path, a space and its label.")
    entries: list[Entry] = []
    faults = []
    for number, line in lines:
        entry = _parse(number, line, any_labels)
        if not entry.labels:
            faults.append(f'{path}:{number}: "{line}" does not end in a space and a number')
        elif entries and len(entry.labels) != len(entries[0].labels):
            faults.append(
                f"{path}:{number}: {len(entry.labels)} labels, but the first line has {len(entries[0].labels)}"
            )
        elif not any_labels and not entry.has_whole_label:
            faults.append(f"{path}:{number}: the label {entry.labels[0]:g} is not a 32-bit whole number")
        else:
            entries.append(entry)
    if faults:
        remedy = "Write a path, a space and a label on each line. Fractions and several labels need --label_db."
        raise DataError(fault_list(faults, remedy))
    return entries


def numbered_lines(path: PathLike) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number in the file."""
    text = read_text(path)
    if "\0" in text:
        raise FormatError(f"{path} holds zero bytes, so it is not UTF-8 text. Check the path, or save it as UTF-8.")
    lines = enumerate(text.split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def names_a_file(path: PathLike) -> bool:
    """`Path.is_file` raises where a line is too long to be a name."""
    return os.path.isfile(path)  # noqa: PTH113


def _parse(number: int, line: str, several: bool) -> Entry:
    labels: list[float] = []
    while several or not labels:
        *before, last = line.rsplit(maxsplit=1)
        if not before or not _NUMBER.fullmatch(last) or not math.isfinite(float(last)):
            break
        line = before[0]
        labels.insert(0, float(last))
    quoted = len(line) > 2 and line[0] == line[-1] == '"'
    return Entry(number, line[1:-1] if quoted else line, tuple(labels))
