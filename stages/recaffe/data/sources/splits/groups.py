"""Which images belong together: as the user says, or by their files, their places on the map, names and looks."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from recaffe.data.config import DatasetConfig
from recaffe.data.sources.source import Measures, Pair
from recaffe.data.sources.splits.likeness import Link, links
from recaffe.data.sources.splits.looks import Look
from recaffe.data.sources.splits.rules import group_key, group_names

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
        keys = list(map(group_key, names))
        return [Link(*ends, f'"{names[ends[0]]}"') for ends in _chains(keys)], keys
    found = [
        Link(*ends, "pages of one stack" if pairs[ends[0]].part.startswith("_p") else "blocks of one scene")
        for ends in _chains([pair.image if pair.part else None for pair in pairs])
    ]
    found += [Link(*ends, "neighbours on the map") for ends in _touching([image.footprint for image in images])]
    # A channel's number that ends every name is no tile's column.
    ending = "_0000" if all(pair.name.endswith("_0000") for pair in pairs) else ""
    names = [pair.name.removesuffix(ending) for pair in pairs]
    return found + links(names, [image.look for image in images]), [""] * len(pairs)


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
    starts, ends = boxes[:, :2], boxes[:, 2:]
    centres, halves = (starts + ends) / 2, np.abs(ends - starts) / 2
    _, firsts, same = np.unique(centres, axis=0, return_index=True, return_inverse=True)
    yield from ((positions[first], positions[own]) for own, first in enumerate(firsts[same]) if own != first)
    _, nearest = KDTree(centres[firsts]).query(centres[firsts], range(1, min(_NEIGHBOURS, len(firsts)) + 1))
    for own, others in zip(firsts, firsts[nearest], strict=True):
        touches = (np.abs(centres[others] - centres[own]) <= 1.01 * (halves[others] + halves[own])).all(axis=1)
        yield from ((positions[own], positions[other]) for other in others[touches] if other != own)
