"""Pixels that JPEG or anti-aliasing has blended between the classes of a mask."""

from collections.abc import Sequence

import cv2
import numpy as np

from recaffe.data.masks import Value, rgb_of

NOISE = 48
"""How far, in any one channel, JPEG's ringing may take a pixel from its class's colour."""

_REACH = np.ones((5, 5), np.uint8)


def colours_of(values: Sequence[Value]) -> np.ndarray:
    return np.array([rgb_of(value) for value in values], np.float32).reshape(-1, 3)


def opposite_neighbours(array: np.ndarray, distance: int = 1) -> list[tuple[np.ndarray, np.ndarray]]:
    """For every pixel: what lies above and below it, and what lies to its left and right."""
    d = distance
    padded = np.pad(array, [(d, d), (d, d)] + [(0, 0)] * (array.ndim - 2), mode="edge")
    return [(padded[: -2 * d, d:-d], padded[2 * d :, d:-d]), (padded[d:-d, : -2 * d], padded[d:-d, 2 * d :])]


def solid(regions: np.ndarray) -> np.ndarray:
    """Pixels that equal all four of their neighbours."""
    neighbours = [side for sides in opposite_neighbours(regions) for side in sides]
    return np.logical_and.reduce([side == regions for side in neighbours])


def in_between(regions: np.ndarray) -> np.ndarray:
    """Pixels with one other region on one side and a third on the other, as on a blended edge and not a thin line."""
    return np.logical_or.reduce([(a != b) & (a != regions) & (b != regions) for a, b in opposite_neighbours(regions)])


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
    is_far = (np.abs(differences).max(axis=2).min(axis=1) > NOISE)[regions]
    nearest = distances.argmin(axis=1).astype(np.int32)[regions]
    doubtful = is_far | in_between(nearest)
    doubtful_regions = regions[doubtful]
    choices, best = nearest[doubtful], np.full(len(doubtful_regions), np.inf)
    for candidate in np.unique(distances.argmin(axis=1)):
        is_around = cv2.dilate(((nearest == candidate) & ~doubtful).view(np.uint8), _REACH)[doubtful] > 0
        distance = distances[doubtful_regions, candidate]
        better = is_around & (distance < best)
        choices[better], best[better] = candidate, distance[better]
    nearest[doubtful] = choices
    return nearest, is_far
