"""Whether the values in masks are classes, or tell the objects of one class apart."""

import cv2
import numpy as np

from recaffe.data.sources.masks import TRANSPARENT
from recaffe.data.sources.survey.census import Census
from recaffe.errors import DataError

_FEW, _MANY, _BEYOND_DOUBT = 4, 8, 20
_MOSTLY = 0.9
_TRIED_MASKS = 12
_TRIED_VALUES = 30


def numbers_objects(censuses: list[Census]) -> bool:
    """Objects are each in one piece, and are counted from 1 or are many. A few classes can look the same."""
    held = [frozenset(census.values) - {0, TRANSPARENT} for census in censuses]
    counts = [len(values) for values in held]
    if max(counts) < _FEW or len(set(held)) == 1 or any(census.is_annotation for census in censuses):
        return False
    is_counted = np.mean([values == set(range(1, len(values) + 1)) for values in held]) >= _MOSTLY
    if not (is_counted or np.median(counts) >= _MANY):
        return False
    fullest = [censuses[place] for place in np.argsort(counts, kind="stable")[::-1][:_TRIED_MASKS]]
    if np.mean([is_whole for census in fullest for is_whole in _in_one_piece(census)]) < _MOSTLY:
        return False
    if is_counted and max(counts) > _BEYOND_DOUBT:
        return True
    raise DataError(
        f"{fullest[0].path} has {max(counts)} values, each in one piece, and other masks have as few as {min(counts)}. "
        "Pass --numbers objects if they tell objects of one class apart, or --numbers classes if each is a class."
    )


def _in_one_piece(census: Census) -> list[bool]:
    _, mask, _ = census.pair.read()
    places = [place for place, value in enumerate(mask.values) if value not in (0, TRANSPARENT)][:_TRIED_VALUES]
    return [cv2.connectedComponents((mask.regions == place).view(np.uint8))[0] == 2 for place in places]
