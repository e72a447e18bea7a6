"""Which images belong together: as the user says, or by their files, their places on the map, names and looks."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from recaffe.data.config import DatasetConfig
from recaffe.data.sources.listings import PathIndex
from recaffe.data.sources.source import Measures, Pair
from recaffe.data.sources.splits.likeness import Link, links
from recaffe.data.sources.splits.looks import Look
from recaffe.data.sources.tables import read_table
from recaffe.errors import ConfigError, DataError, fault_list, listed

_TABLE = re.compile(r"(.+\.[ct]sv):(.+)", re.IGNORECASE)
_NEIGHBOURS = 9
"""A tile and those around it."""


@dataclass(frozen=True, slots=True)
class Seen:
    pair: Pair
    measures: Measures
    look: Look
    footprint: tuple[float, ...] | None


def find_links(images: Sequence[Seen], config: DatasetConfig) -> tuple[list[Link], list[str]]:
    """And the name that the user gives to each image's group."""
    pairs = [image.pair for image in images]
    if config.group == "none":
        return [], ["none"] * len(pairs)
    if config.group != "auto":
        names = group_names(pairs, config)
        return [Link(*ends, f'"{names[ends[0]]}"') for ends in _chains(names)], names
    found = [
        Link(*ends, "pages of one stack" if pairs[ends[0]].part.startswith("_p") else "blocks of one scene")
        for ends in _chains([pair.image if pair.part else None for pair in pairs])
    ]
    found += [Link(*ends, "neighbours on the map") for ends in _touching([image.footprint for image in images])]
    # A channel's number that ends every name is no tile's column.
    ending = "_0000" if all(pair.name.endswith("_0000") for pair in pairs) else ""
    names = [pair.name.removesuffix(ending) for pair in pairs]
    return found + links(names, [image.look for image in images]), [""] * len(pairs)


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


def _chains(keys: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    members = defaultdict(list)
    for position, key in enumerate(keys):
        if key is not None:
            members[key].append(position)
    return (ends for positions in members.values() for ends in pairwise(positions))


def _touching(footprints: Sequence[tuple[float, ...] | None]) -> Iterator[tuple[int, int]]:
    positions = [position for position, box in enumerate(footprints) if box and np.isfinite(box).all()]
    if len(positions) < 2:
        return
    boxes = np.array([footprints[position] for position in positions])
    centres, halves = (boxes[:, 2:] + boxes[:, :2]) / 2, np.abs(boxes[:, 2:] - boxes[:, :2]) / 2
    _, firsts, same = np.unique(centres, axis=0, return_index=True, return_inverse=True)
    yield from ((positions[first], positions[own]) for own, first in enumerate(firsts[same]) if own != first)
    _, nearest = KDTree(centres[firsts]).query(centres[firsts], range(1, min(_NEIGHBOURS, len(firsts)) + 1))
    for own, others in zip(firsts, firsts[nearest], strict=True):
        touches = (np.abs(centres[others] - centres[own]) <= 1.01 * (halves[others] + halves[own])).all(axis=1)
        yield from ((positions[own], positions[other]) for other in others[touches] if other != own)
