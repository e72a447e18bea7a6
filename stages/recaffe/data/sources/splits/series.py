"""Numbered images that change little by little, as the frames of a slow film or the slices of a volume do.

Two such images may be too unlike for any test of the pair alone. What gives them away is that, all along the series,
the next image is more alike than one a little further on. That does not hold for photographs sorted by subject.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.special import stdtrit

from recaffe.data.sources.splits.looks import SIDE, Look, signs
from recaffe.data.sources.splits.neighbours import directions

_NUMBER = re.compile("[0-9]{1,30}")
_FAINT = 8  # Grey levels.
_SHORTEST = 8  # Fewer images say too little of their order.
_FURTHER = 3  # Near enough to be of the same subject, in a series sorted by subject.
_LEAST_SHARE = 0.65  # Of the images, for which the next is the more alike. Chance gives a half.
_CHANCE = 0.001  # That a series in no order passes.
_CUT = 0.35  # Where neighbours are cut apart, on a scale from distant images (0) to good neighbours (1).
_DENSE = 0.8  # Where this share of neighbours show the same ground, the others are taken to be at cuts.


def runs(names: Sequence[str], looks: Sequence[Look], known: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The neighbours in each gradual series, except across its cuts. The `known` pairs show the same ground."""
    groups = DisjointSet(range(len(names)))
    for pair in known:
        groups.merge(*pair)
    for members in _numbered(names):
        neighbours = list(pairwise(members))
        if len(members) >= _SHORTEST and np.mean([groups.connected(*pair) for pair in neighbours]) < _DENSE:
            layouts = np.array([_layout(looks[index]) for index in members])
            if _gradual(layouts):
                yield from (neighbours[place] for place in _unbroken(layouts))


def _numbered(names: Sequence[str]) -> Iterator[list[int]]:
    """The names that differ only in their numbers, in the order of those."""
    series = defaultdict(list)
    for index, name in enumerate(names):
        series[_NUMBER.sub("0", name)].append(([int(digits) for digits in _NUMBER.findall(name)], index))
    return ([index for _, index in sorted(members)] for members in series.values())


def _layout(look: Look) -> np.ndarray:
    small = cv2.resize(look.picture(), (SIDE // 2, SIDE // 2), interpolation=cv2.INTER_AREA)
    return directions(signs(small - cv2.GaussianBlur(small, (0, 0), 2), _FAINT).ravel())


def _gradual(layouts: np.ndarray) -> bool:
    """Whether the next image is the more alike, mostly and by Student's test."""
    gains = _likeness(layouts, 1)[: 1 - _FURTHER] - _likeness(layouts, _FURTHER)
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return np.mean(gains > 0) > _LEAST_SHARE and gains.mean() > error * stdtrit(len(gains) - 1, 1 - _CHANCE)


def _unbroken(layouts: np.ndarray) -> list[int]:
    """The places from which the series runs on to the next image."""
    next_one = _likeness(layouts, 1)
    distant = np.median(_likeness(layouts, len(layouts) // 2))
    return np.flatnonzero(next_one - distant > _CUT * (np.quantile(next_one, 0.75) - distant)).tolist()


def _likeness(layouts: np.ndarray, step: int) -> np.ndarray:
    """Of each image to the one that is `step` further on."""
    return np.einsum("ij,ij->i", layouts[:-step], layouts[step:], dtype=np.int32)
