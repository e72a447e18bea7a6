"""The user's own groups: `dataset.group` as a pattern in the names, or a column of a table."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.sources import naming
from recaffe.data.sources.listings import PathIndex
from recaffe.data.sources.source import Pair
from recaffe.data.sources.tables import filled_lines, header_place, read_table, title_key
from recaffe.errors import ConfigError, DataError, fault_list, listed

_FLAG = "--group (group in the config)"
_TABLE = re.compile(r"(.+\.[ct]sv)(?::|$)(.*)", re.IGNORECASE)
_NO_VALUE = re.compile(r"nan|#?n/a|null|#.+[!?]|[-?]*")
"""What spreadsheets and people put in a cell that they cannot fill."""


def group_table(config: DatasetConfig) -> tuple[Path, str] | None:
    """The file and the column that `group` names, if it is no pattern."""
    if named := _TABLE.fullmatch(config.group):
        if not named[2].strip():
            raise ConfigError(f'{_FLAG} names a table, but no column. Give one, as in "{named[1]}:patient".')
        return Path(config.root, named[1]), named[2].strip()
    tables = [Path(config.root, masks) for masks in config.masks if masks.lower().endswith((".csv", ".tsv"))]
    if tables and config.group not in ("auto", "none") and _has_column(tables[0], config.group):
        return tables[0], config.group
    return None


def group_names(pairs: Sequence[Pair], config: DatasetConfig) -> list[str]:
    remedy = f"Give every image a group, or change {_FLAG}."
    if table := group_table(config):
        by_image, key = _column(*table, [pair.image for pair in pairs])
        names, lack = [by_image.get(pair.image) for pair in pairs], f"has no {table[1]} in {table[0]}"
        remedy = f'The images were looked for in the column "{key}", which needs their whole names. {remedy}'
    else:
        try:
            pattern = re.compile(config.group)
        except re.error as error:
            raise ConfigError(f'{_FLAG} is "{config.group}": {error}. Mend the pattern.') from None
        names, lack = [_found(pattern, pair.name) for pair in pairs], f'does not match the pattern "{config.group}"'
    if faults := [f"{pair.name} {lack}" for pair, name in zip(pairs, names, strict=True) if not name]:
        raise DataError(fault_list(faults, remedy))
    if len({group_key(str(name)) for name in names}) == 1 < len({pair.image for pair in pairs}):
        raise ConfigError(
            f'{_FLAG} is "{config.group}", which puts all images in the one group "{names[0]}". Give a pattern that '
            r"finds what differs, such as '^(patient\d+)_', or a table and its column, such as people.csv:patient."
        )
    return list(map(str, names))


def _found(pattern: re.Pattern[str], name: str) -> str | None:
    """Leading folders such as `val/images/` are no part of a group's name, unless the pattern needs them."""
    folders = takewhile(_is_plain, name.split("/")[:-1])
    start, match = sum(len(folder) + 1 for folder in folders), pattern.search(name)
    if not match or match.start(match.lastindex or 0) < start:
        match = pattern.search(name[start:]) or match
    return (" ".join(filter(None, match.groups())) or match[0]) if match else None


def _is_plain(folder: str) -> bool:
    return not naming.identity(folder) or bool(naming.split_of_folder(Path(folder, "file")))


def group_key(name: str) -> str:
    """The same for each way to type a group's name. Two groups by mistake would leak, where one does no harm."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", naming.loose(name))


def _has_column(path: Path, column: str) -> bool:
    return header_place([line for _, line in filled_lines(path)], re.escape(title_key(column))) is not None


def _column(path: Path, column: str, images: list[Path]) -> tuple[dict[Path, str], str]:
    """And the title of the column of images, which is the one that names most of them."""
    wanted = title_key(column)
    rows, index = read_table(path, re.escape(wanted)), PathIndex(dict.fromkeys(images))
    titles = list(next(iter(rows.values())))
    if wanted not in titles or not titles[1:]:
        raise ConfigError(f'{path} has no column "{column}" beside one of images. It has: {listed(titles, 20)}.')
    titles.remove(wanted)
    key = max(titles, key=lambda title: len({row[title] for row in rows.values() if index.has(row[title])}))
    by_image: dict[Path, str] = {}
    for number, row in rows.items():
        name = naming.tidy(row[wanted])
        if _NO_VALUE.fullmatch(name.lower()) or not (image := index.find(row[key])):
            continue
        if group_key(by_image.setdefault(image, name)) != group_key(name):
            raise DataError(f"{path}:{number} gives {row[key]} a second {column}. Keep one.")
    return by_image, key
