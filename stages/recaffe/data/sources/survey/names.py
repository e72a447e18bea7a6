"""Files of class names, as labelling tools and people write them."""

import csv
import json
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from recaffe.data.sources.masks import IGNORE, Named, Value, canonical, colour_value
from recaffe.data.sources.naming import is_background, tidy
from recaffe.data.sources.tables import LINES_ABOVE_HEADER, filled_lines
from recaffe.errors import DataError
from recaffe.formats.files import read_text

_USUAL_NAME = re.compile(
    r"_?(class(es)?|labels?|id2label|meta)[_ -]?(names|map|dict|list|colou?rs)?(_seg)?\.(txt|csv|json|names)",
    re.IGNORECASE,
)
_COLUMNS = {
    "name": r"class(es)?|labels?|category|((class|label|category)[_ ]?)?names?",
    "number": r"((class|label|pixel|mask|train|category|gr[ae]y)[_ ]?)?(id|idx|index|value|number|no\.?|code|level)",
    "colour": "colou?r|hex|rgb",
    "red": "r|red",
    "green": "g|green",
    "blue": "b|blue",
}
_TITLE = re.compile(r".*:|(?=.*\s).*\b(classes|labels|categories|legend|names)\b.*|legend|categories", re.IGNORECASE)
_RULE = re.compile(r"[-=_*~]{3,}")
_WHOLE_NUMBER = re.compile(r"-?\d+(\.0*)?")
_LONGEST_LINE = 10_000
_HEX = re.compile(r"#[0-9a-fA-F]{6}\b")
_LEADING_NUMBERS = re.compile(r"^(?:-?\d+[\s,;:=]+)+")
# After a name, one number needs more than a space before it: "zone 2" is a name.
_TRAILING_NUMBERS = re.compile(r"(?:(?:[\s,;:=\"(\[]+\d+){3,4}|\s*[,;:=\t]\s*-?\d+)[\s,;:\")\]]*$")

# The frames of CamVid's four videos. Its 11-class form comes without names, and nothing in its masks marks 11 as void.
_CAMVID_FRAME = re.compile(r"(0001TP|0006R0|0016E5|Seq05VD)_f?\d+")
_CAMVID_CLASSES = "sky building pole road pavement tree sign fence car pedestrian bicyclist void"


def name_files(folders: list[Path]) -> list[Path]:
    files = [file for folder in dict.fromkeys(folders) if folder.is_dir() for file in folder.iterdir()]
    return sorted(
        (file for file in files if _USUAL_NAME.fullmatch(file.name)), key=lambda file: (-len(file.parts), file)
    )


def known_names(masks: list[Path]) -> dict[str, list[Named]]:
    """The classes of a public dataset, under its name, if these are its masks."""
    if not all(_CAMVID_FRAME.match(mask.name) for mask in masks):
        return {}
    return {"CamVid's list": [Named(name, number) for number, name in enumerate(_CAMVID_CLASSES.split())]}


def read_names(path: Path, column: str = "") -> list[Named]:
    """One class a line or an entry: its name, and perhaps its number, its colour or both.

    `column` chooses among a table's columns of numbers.
    """
    if path.suffix.lower() == ".json":
        entries = _from_json(path)
    else:
        lines = [(number, line) for number, line in filled_lines(path) if line[0] != "#" or _HEX.match(line)]
        if any(len(line) > _LONGEST_LINE for _, line in lines):
            raise DataError(f"{path} has a line of over {_LONGEST_LINE:,} characters. Write one name a line.")
        entries = _from_table(path, lines, column) or _from_lines([line for _, line in lines])
    if not entries:
        raise DataError(f"{path} names no classes. Write one name a line, perhaps with its number or colour.")
    entries = [replace(entry, name=tidy(entry.name)) for entry in entries]
    if not all(entry.name for entry in entries):
        raise DataError(f"{path} has a class without a name. Give each class one.")
    if all(entry.number is None and isinstance(entry.colour, int) for entry in entries):  # A grey is its number.
        return [replace(entry, number=int(entry.colour or 0)) for entry in entries]
    return entries


def _from_table(path: Path, lines: list[tuple[int, str]], column: str) -> list[Named]:
    """By the columns that a header among the first lines names; nothing without one."""
    for start, delimiter in product(range(min(len(lines), LINES_ABOVE_HEADER + 1)), ",;\t"):
        parsed = csv.reader((f"{line}\n" for _, line in lines[start:]), delimiter=delimiter, skipinitialspace=True)
        titles = [title.strip() for title in next(parsed)]
        if any(map(_WHOLE_NUMBER.fullmatch, titles)):  # A class may be called "label".
            continue
        placed = ((start + parsed.line_num - 1, row) for row in parsed)
        rows = {place: [cell.strip() for cell in row] for place, row in placed if any(row)}
        numeric = [
            at
            for at in range(len(titles))
            if all(_WHOLE_NUMBER.fullmatch("".join(row[at : at + 1])) for row in rows.values())
        ]
        columns = {
            role: at
            for role, words in _COLUMNS.items()
            for at, title in sorted(enumerate(titles), key=lambda item: item[0] not in numeric)
            if re.fullmatch(words, title, re.I)
        }
        if "name" not in columns:
            continue
        if choices := _number_columns(titles, numeric, columns, column):
            if len({tuple(row[at] for row in rows.values()) for at in choices}) > 1:
                raise DataError(
                    f"{path} has several columns of numbers: {', '.join(titles[at] for at in choices)}. "
                    "Say which one the masks hold with --read-as COLUMN."
                )
            columns["number"] = choices[0]
        if len(columns) < 2:
            continue
        entries = []
        for place, row in rows.items():
            try:
                entries.append(_from_cells({role: row[at] for role, at in columns.items()}))
            except (ValueError, IndexError, OverflowError):
                number, line = lines[place]
                raise DataError(f'{path}:{number}: "{line}" does not fit the header. Fill in each column.') from None
        return entries
    return []


def _number_columns(titles: list[str], numeric: list[int], columns: dict[str, int], column: str) -> list[int]:
    """The one that was asked for, or else those with a usual title, or else any that has no other role."""
    free = [at for at in numeric if at not in columns.values() or at == columns.get("number")]
    usual = [at for at in free if re.fullmatch(_COLUMNS["number"], titles[at], re.I)]
    return [at for at in free if column and titles[at] == column] or usual or ([] if "number" in columns else free)


def _from_cells(cells: dict[str, str]) -> Named:
    if not cells["name"]:
        raise ValueError
    number = round(float(cells["number"])) if "number" in cells else None
    if {"red", "green", "blue"} <= cells.keys():
        return Named(
            cells["name"], number, colour_value(*(round(float(cells[key])) for key in ("red", "green", "blue")))
        )
    return Named(cells["name"], number, _from_line(f"name {cells.get('colour', '')}").colour)


def _from_lines(lines: list[str]) -> list[Named]:
    if len(lines) > 2 and _RULE.fullmatch(lines[1]):
        lines = lines[2:]
    while len(lines) > 2 and (_TITLE.fullmatch(lines[0]) or is_background(lines[1])) and _is_bare(lines[0]):
        lines = lines[1:]
    entries = [entry for entry in map(_from_line, lines) if entry.name]
    described = [entry for entry in entries if entry.number is not None or entry.colour is not None]
    if 2 * len(described) > len(entries):  # The rest are a title and a header.
        return described
    return entries[1:] if entries and re.fullmatch(_COLUMNS["name"], entries[0].name, re.I) else entries


def _is_bare(line: str) -> bool:
    entry = _from_line(line)
    return entry.number is None and entry.colour is None and entry.name != IGNORE


def _from_line(line: str) -> Named:
    colour = _HEX.search(line)
    line = re.sub(r'"(-?\d+)"', r"\1", _HEX.sub("", line)).strip(" \t,;")
    numbers: list[int] = []
    for pattern in (_LEADING_NUMBERS, _TRAILING_NUMBERS):
        if found := pattern.search(line):
            numbers += map(int, re.findall(r"-?\d+", found.group()))
            line = pattern.sub("", line)
    name = line.strip(" \t,;:")
    if (name.startswith('"') and name.count('"') == 1) or (len(name) > 1 and name[0] == name[-1] == '"'):
        name = name.removeprefix('"').removesuffix('"').replace('""', '"')
    number = numbers[0] if len(numbers) in (1, 4) else None
    if len(numbers) in (3, 4):
        return Named(name, number, colour_value(*numbers[-3:]))
    return Named(name, number, canonical(colour.group()) if colour else None)


def _from_json(path: Path) -> list[Named]:
    try:
        content = json.loads(read_text(path))
        if isinstance(content, dict):
            content = content.get("classes") or content.get("labels") or content.get("categories") or content
        if isinstance(content, dict):
            return [_from_item(key, value) for key, value in content.items()]
        entries = [Named(entry) if isinstance(entry, str) else _from_fields(entry) for entry in content]
        if all(isinstance(entry, dict) and {"title", "shape"} <= entry.keys() for entry in content):
            # Supervisely's ids are its database's. Its masks count the classes from 1.
            return [replace(entry, number=number) for number, entry in enumerate(entries, start=1)]
        return entries
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise DataError(
            f"{path} is not a list or a mapping of class names. Give one name a line in a .txt file."
        ) from None


def _from_item(key: str, value: Any) -> Named:
    if key.isdigit() and isinstance(value, str):
        return Named(value, int(key))
    return Named(key, value) if isinstance(value, int) else Named(key, colour=_colour(value))


def _from_fields(entry: dict[str, Any]) -> Named:
    number, colour = entry.get("id"), entry.get("color", entry.get("colour"))
    name = str(entry.get("name") or entry["title"])
    return Named(name, number if isinstance(number, int) else None, _colour(colour) if colour else None)


def _colour(value: Any) -> Value:
    return canonical(value) if isinstance(value, str) else colour_value(*value)
