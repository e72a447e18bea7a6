"""Tiles that touch without overlapping: the last pixels of one run on in the first pixels of the next."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from recaffe.data.sources.splits.looks import EDGE, Look, signs
from recaffe.data.sources.splits.neighbours import LENGTH, directions, nearest

_ROUNDS = 12
_FAINT = 12  # Grey levels. One line of pixels is noisier than a thumbnail.
_REACH = 6  # Points of an edge, beyond which one says little of another.
_LEAST_CORRELATION = 0.35
_LEAST_AT_CORNER = 3  # Standard deviations, for each of the four seams.
_MARGIN = 1.5  # Standard deviations above the best match that chance would give.


def seams(looks: Sequence[Look]) -> Iterator[tuple[int, int]]:
    """The seams that are past doubt on their own, and weaker ones of which four meet at a corner."""
    left, right, top, bottom = np.array([_bends(look) for look in looks]).transpose(1, 0, 2)
    luck = np.sqrt(2 * np.log(len(looks)))  # About the best of so many normal deviates. For their pairs, √2 times that.
    beside, below = _matches(right, left), _matches(bottom, top)
    for (first, second), evidence in [*beside.items(), *below.items()]:
        if evidence > np.sqrt(2) * luck + _MARGIN:
            yield first, second
    east = dict(pair for pair, evidence in beside.items() if evidence > max(luck, _LEAST_AT_CORNER))
    south = dict(pair for pair, evidence in below.items() if evidence > max(luck, _LEAST_AT_CORNER))
    for tile in east:
        if tile in south and east[tile] in south and south[east[tile]] == east.get(south[tile]):
            yield from ((tile, other) for other in (east[tile], south[tile], south[east[tile]]))


def _bends(look: Look) -> np.ndarray:
    """Whether each point of each edge is lighter or darker than those around it."""
    edges = np.frombuffer(look.edges, np.uint8).reshape(4, EDGE).astype(np.float32)
    return directions(signs(edges - cv2.GaussianBlur(edges, (2 * _REACH + 1, 1), 2), _FAINT))


def _matches(ends: np.ndarray, starts: np.ndarray) -> dict[tuple[int, int], float]:
    """The evidence for each end and start that are the nearest to each other."""
    count = len(ends)
    found = nearest(np.concatenate([ends, starts]), np.repeat([False, True], count), _ROUNDS)[0]
    matches = {}
    for first, second in enumerate((found[:count] - count).tolist()):
        if second >= 0 and found[count + second] == first:
            # Stripes that cross every image, as a conveyor's do, lead just as well to an image's own start.
            stripes = max(0, *(_correlation(ends[index], starts[index]) for index in (first, second)))
            if _correlation(ends[first], starts[second]) > _LEAST_CORRELATION + stripes:
                matches[first, second] = _evidence(ends[first], starts[second])
    return matches


def _correlation(end: np.ndarray, start: np.ndarray) -> float:
    return end.astype(float) @ start / LENGTH**2


def _evidence(end: np.ndarray, start: np.ndarray) -> float:
    """The match in standard deviations of chance. A short, flat or regular edge cannot give much.

    Points that follow from those near them count as fewer, by Bartlett's formula.
    """
    one, other = end / LENGTH, start / LENGTH
    redundancy = np.correlate(np.pad(one, _REACH), one) @ np.correlate(np.pad(other, _REACH), other)
    return one @ other / np.sqrt(max(redundancy, 1) * np.sum((one * other) ** 2))
