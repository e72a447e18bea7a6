"""The user's own groups: `dataset.group` as a pattern in the names, or a column of a table."""

import re
from collections.abc import Sequence
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.sources.listings import PathIndex
from recaffe.data.sources.source import Pair
from recaffe.data.sources.tables import read_table
from recaffe.errors import ConfigError, DataError, fault_list, listed

_TABLE = re.compile(r"(.+\.[ct]sv):(.+)", re.IGNORECASE)


def group_table(config: DatasetConfig) -> tuple[Path, str] | None:
    """The file and the column that `group` names, if it is no pattern."""
    if named := _TABLE.fullmatch(config.group):
        return Path(config.root, named[1]), named[2].strip()
    tables = [Path(config.root, masks) for masks in config.masks if masks.lower().endswith((".csv", ".tsv"))]
    if (
        tables
        and config.group not in ("auto", "none")
        and config.group in next(iter(read_table(tables[0]).values()), ())
    ):
        return tables[0], config.group
    return None


def group_names(pairs: Sequence[Pair], config: DatasetConfig) -> list[str]:
    if table := group_table(config):
        by_image = _column(*table, [pair.image for pair in pairs])
        names, lack = [by_image.get(pair.image) for pair in pairs], f"has no {table[1]} in {table[0]}"
    else:
        try:
            found = [re.search(config.group, pair.name) for pair in pairs]
        except re.error as error:
            raise ConfigError(
                f'--group (group in the config) is "{config.group}": {error}. Mend the pattern.'
            ) from None
        names = [match and (" ".join(filter(None, match.groups())) or match[0]) for match in found]
        lack = f'does not match the pattern "{config.group}"'
    if faults := [f"{pair.name} {lack}" for pair, name in zip(pairs, names, strict=True) if not name]:
        raise DataError(fault_list(faults, "Give every image a group, or change --group (group in the config)."))
    return list(map(str, names))


def _column(path: Path, column: str, images: list[Path]) -> dict[Path, str]:
    """The images are in the column that names most of them."""
    rows, index = read_table(path), PathIndex(dict.fromkeys(images))
    titles = list(next(iter(rows.values()), {}))
    if column not in titles:
        raise ConfigError(f'{path} has no column "{column}". It has: {listed(titles, 20)}.')
    key = max(titles, key=lambda title: len({row[title] for row in rows.values() if index.has(row[title])}))
    by_image: dict[Path, str] = {}
    for number, row in rows.items():
        if (image := index.find(row[key])) and by_image.setdefault(image, row[column]) != row[column]:
            raise DataError(f"{path}:{number} gives {row[key]} a second {column}. Keep one.")
    return by_image
