"""Links between images that belong together, found by content and by name."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from recaffe.data.sources.splits.copies import copies
from recaffe.data.sources.splits.looks import Look
from recaffe.data.sources.splits.names import TILES, originals, wholes
from recaffe.data.sources.splits.overlaps import overlaps
from recaffe.data.sources.splits.seams import seams
from recaffe.data.sources.splits.series import runs

NEAR_DUPLICATES = "near-duplicates"
AUGMENTED = "augmented copies"
OVERLAPPING = "overlapping views"
CONSECUTIVE = "consecutive frames or slices"


class Link(NamedTuple):
    first: int
    second: int
    reason: str


def links(names: Sequence[str], looks: Sequence[Look]) -> list[Link]:
    """The fewest links that connect each group. `names` are paths without extension.

    Near-duplicates come first, so that their links alone connect the copies of each picture. Names come next.
    """
    sources = originals(names)
    found = [*_by_name(names, sources), *_by_content(sources, looks)]
    found.sort(key=lambda link: link.reason != NEAR_DUPLICATES)
    groups = DisjointSet(range(len(names)))
    return [link for link in found if groups.merge(link.first, link.second)]


def _by_name(names: Sequence[str], sources: Sequence[str]) -> Iterator[Link]:
    copied = {source for name, source in zip(names, sources, strict=True) if name != source}
    for first, second in _equal(source if source in copied else None for source in sources):
        yield Link(first, second, AUGMENTED)
    named = wholes(sources)
    yield from (Link(first, second, whole.parts) for first, second in _equal(named) if (whole := named[first]))


def _by_content(names: Sequence[str], looks: Sequence[Look]) -> Iterator[Link]:
    identical = list(_equal(None if look.blank else look for look in looks))
    yield from (Link(first, second, NEAR_DUPLICATES) for first, second in identical)
    repeats = {second for _, second in identical}
    rest = [index for index, look in enumerate(looks) if not look.blank and index not in repeats]
    if len(rest) < 2:
        return
    names, looks = [names[index] for index in rest], [looks[index] for index in rest]
    pairs = {NEAR_DUPLICATES: list(copies(looks)), OVERLAPPING: list(overlaps(looks)), TILES: list(seams(looks))}
    pairs[CONSECUTIVE] = list(runs(names, looks, known=pairs[NEAR_DUPLICATES] + pairs[OVERLAPPING]))
    yield from (Link(rest[first], rest[second], reason) for reason in pairs for first, second in pairs[reason])


def _equal(keys: Iterable[Hashable]) -> Iterator[tuple[int, int]]:
    """Pairs each key but None with the first that equals it."""
    firsts: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if key is not None and (first := firsts.setdefault(key, index)) != index:
            yield first, index
