"""Pixels that JPEG or anti-aliasing has blended between the classes of a mask."""

from collections.abc import Sequence

import cv2
import numpy as np

from recaffe.data.sources.masks import Value, rgb_of

SAME_COLOUR = 8
"""JPEG keeps a flat area this near to its colour."""
NOISE = 48
"""How far, in any one channel, JPEG's ringing may take a pixel from its class's colour."""

_REACH = np.ones((5, 5), np.uint8)


def colours_of(values: Sequence[Value]) -> np.ndarray:
    return np.array([rgb_of(value) for value in values], np.float32).reshape(-1, 3)


def offsets_from(value: Value, others: Sequence[Value]) -> np.ndarray:
    """How far each of the others is from the value, in the channel where they differ most."""
    return np.abs(colours_of(others) - colours_of([value])).max(axis=1)


def picture_of(regions: np.ndarray, values: Sequence[Value]) -> np.ndarray:
    return colours_of(values).clip(0, 255).astype(np.uint8)[regions]


def _opposite_neighbours(array: np.ndarray, distance: int = 1) -> list[tuple[np.ndarray, np.ndarray]]:
    """For every pixel: what lies above and below it, and what lies to its left and right."""
    d = distance
    padded = np.pad(array, [(d, d), (d, d)] + [(0, 0)] * (array.ndim - 2), mode="edge")
    return [(padded[: -2 * d, d:-d], padded[2 * d :, d:-d]), (padded[d:-d, : -2 * d], padded[d:-d, 2 * d :])]


def solid(regions: np.ndarray) -> np.ndarray:
    """Pixels that equal all four of their neighbours."""
    neighbours = [side for sides in _opposite_neighbours(regions) for side in sides]
    return np.logical_and.reduce([side == regions for side in neighbours])


def in_between(regions: np.ndarray) -> np.ndarray:
    """Pixels with one other region on one side and a third on the other, as on a blended edge and not a thin line."""
    return np.logical_or.reduce([(a != b) & (a != regions) & (b != regions) for a, b in _opposite_neighbours(regions)])


def smooth(picture: np.ndarray) -> np.ndarray:
    """Pixels whose neighbours all have nearly their colour."""
    return ~_exceeds(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), NOISE // 2)


def on_colour_edge(picture: np.ndarray) -> np.ndarray:
    """Pixels near a change of colour, except on a line that has the same colour on both sides."""
    changes, on_line = np.zeros((2, *picture.shape[:2]), bool)
    for before, after in _opposite_neighbours(picture, distance=3):
        across = _exceeds(cv2.absdiff(before, after), NOISE)
        changes |= across
        on_line |= ~across & _exceeds(cv2.absdiff(before, picture), NOISE)
    return changes & ~on_line


def is_mixture(colour: np.ndarray, others: np.ndarray, tolerance: float = 12) -> bool:
    """Whether a colour lies on the way from one of the others to another."""
    starts, spans = others[:, None], others[None] - others[:, None]
    along = ((colour - starts) * spans).sum(axis=2) / (spans**2).sum(axis=2).clip(min=1)
    misses = np.abs(starts + along[..., None] * spans - colour).max(axis=2)
    return bool(((along > 0) & (along < 1) & (misses <= tolerance)).any())


def unblend(regions: np.ndarray, values: Sequence[Value], known: Sequence[Value]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's position in `known`, and the pixels that are far from all known colours.

    A pixel takes the nearest colour of those around it: halfway from black to white, it must not join a grey class.
    """
    differences = colours_of(values)[:, None] - colours_of(known)[None]
    distances = np.linalg.norm(differences, axis=2)
    distances[np.array(values, object)[:, None] == np.array(known, object)] = -1  # Black is not "transparent".
    offsets = np.abs(differences).max(axis=2).min(axis=1)
    is_far = (offsets > NOISE)[regions]
    nearest = distances.argmin(axis=1).astype(np.int32)[regions]
    doubtful = is_far | in_between(nearest)
    present = np.unique(distances.argmin(axis=1))
    colours = colours_of(known)
    if shades := [place for place in present if is_mixture(colours[place], colours[present[present != place]], NOISE)]:
        may_be_blend = on_colour_edge(picture_of(regions, values)) | (offsets > SAME_COLOUR)[regions]
        doubtful |= np.isin(nearest, shades) & ~solid(nearest) & may_be_blend
    doubtful_regions = regions[doubtful]
    choices, best = nearest[doubtful], np.full(len(doubtful_regions), np.inf)
    for candidate in present:
        is_around = cv2.dilate(((nearest == candidate) & ~doubtful).view(np.uint8), _REACH)[doubtful] > 0
        distance = distances[doubtful_regions, candidate]
        better = is_around & (distance < best)
        choices[better], best[better] = candidate, distance[better]
    nearest[doubtful] = choices
    return nearest, is_far


def _exceeds(differences: np.ndarray, limit: int) -> np.ndarray:
    return cv2.inRange(differences, np.zeros(3), np.full(3, limit, float)) == 0
