"""From a mask to polygons that hold exactly its pixels.

Points are (x, y), the first pixel spans from 0 to 1, and a pixel is inside a polygon if its centre is. A ring is N×2,
and has its region on its left as the image is shown.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

_FINE_GRID = 0.2
"""pycocotools draws on a grid of this many pixels, which moves a line along its longer axis by up to half a step."""


class _Stops(NamedTuple):
    """Where a line may end: corners and the middles of edges in turn, from a fixed one round to it again."""

    points: np.ndarray
    is_fixed: np.ndarray
    """Where the ring turns back or touches itself. Between those it only goes up or down steps."""
    turns: np.ndarray
    """1 or −1 at a corner, by the side that it turns to."""
    hugged: np.ndarray
    """The centre of the pixel that it turns around."""
    longer: np.ndarray
    """1 if a corner's longer edge follows it, and otherwise −1."""


def polygons(mask: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """One ring for each region of a boolean mask, with its area. Pixels that touch at a corner are of one region."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if width:
        mask = mask[top : top + height, left : left + width]
        for ring in _with_holes_joined(_rings(mask), mask):
            yield _straightened(ring) + np.array([left, top]), round(-signed_area(ring))


def signed_area(ring: np.ndarray) -> float:
    """Positive if the ring turns from the x axis towards the y axis."""
    x, y = (ring - ring[0]).T.astype(float)
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _rings(mask: np.ndarray) -> list[np.ndarray]:
    """OpenCV's outlines join the centres of pixels. At twice the size, each of those lies next to one corner."""
    doubled = cv2.resize(mask.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [_without_repeats((contour[:, 0].astype(np.int64) + 1) // 2) for contour in reversed(contours)]


def _with_holes_joined(rings: list[np.ndarray], mask: np.ndarray) -> Iterator[np.ndarray]:
    """COCO fills every ring, so a hole must be part of its region's ring.

    From each hole's top left corner, a cut of no width goes straight up to the first edge of that region.
    """
    is_hole = np.array([signed_area(ring) > 0 for ring in rings])
    if not is_hole.any():
        yield from rings
        return
    corners, ends = np.vstack(rings), np.cumsum([len(ring) for ring in rings])
    starts = np.append(0, ends[:-1])
    following = np.arange(1, len(corners) + 1)
    following[ends - 1] = starts
    stride = mask.shape[1] + 1
    places = corners[:, 1] * stride + corners[:, 0]
    roofs = np.flatnonzero(corners[following, 0] < corners[:, 0])  # Edges with the region below them.
    roofs = roofs[places[following[roofs]].argsort()]
    left_ends = places[following[roofs]]

    points, after = corners.tolist(), following.tolist()
    mouths = [start + places[start:end].argmin() for start, end in zip(starts[is_hole], ends[is_hole], strict=True)]
    for mouth in sorted(mouths, key=points.__getitem__):  # A roof runs leftwards, and gets each new cut at its start.
        x, y = points[mouth]
        outside = np.flatnonzero(~mask[:y, x])
        height = int(outside[-1]) + 1 if outside.size else 0
        roof, new = roofs[left_ends.searchsorted(height * stride + x, "right") - 1], len(points)
        points += [[x, height], [x, y], [x, height]]
        after += [new + 1, after[mouth], after[roof]]
        after[roof], after[mouth] = new, new + 2

    for start in starts[~is_hole]:
        order = [start]
        while after[order[-1]] != start:
            order.append(after[order[-1]])
        yield _without_repeats(np.array([points[index] for index in order]))


def _straightened(ring: np.ndarray) -> np.ndarray:
    """Replaces flights of steps by lines that leave each pixel's centre on its side, so there are few points to edit.

    As in Douglas and Peucker's method, a line that fails is split where it is worst: in the middle of an edge at that
    corner, which is nearer to the true slope, and only as a last resort at the corner itself.
    """
    if len(ring) == 4:
        return ring
    stops = _stops(ring)
    is_kept = stops.is_fixed.copy()
    unsettled = np.flatnonzero((stops.turns != 0) & ~is_kept)
    while unsettled.size:
        kept = np.flatnonzero(is_kept)
        lines = kept.searchsorted(unsettled)
        start = stops.points[kept[lines - 1]]
        along = stops.points[kept[lines]] - start
        clearance = stops.turns[unsettled] * _cross(along, stops.hugged[unsettled] - start)
        clearance -= abs(along).min(axis=1) * _FINE_GRID / 2
        worst = np.lexsort([clearance, lines])[np.diff(lines, prepend=-1) > 0]
        failed = worst[clearance[worst] < 1e-6]
        corners = unsettled[failed]
        first, second = corners + stops.longer[corners], corners - stops.longer[corners]
        is_kept[np.select([~is_kept[first], ~is_kept[second]], [first, second], corners)] = True
        unsettled = unsettled[np.isin(lines, lines[failed]) & ~is_kept[unsettled]]
    points = stops.points[is_kept][:-1]
    leaving = _next(points) - points
    arriving = _previous(leaving)
    return points[(abs(_cross(arriving, leaving)) > 1e-6) | ((arriving * leaving).sum(axis=1) < 0)]


def _stops(ring: np.ndarray) -> _Stops:
    edges = _next(ring) - ring
    leaving, lengths = np.sign(edges), abs(edges).sum(axis=1)
    arriving = _previous(leaving)
    turns = _cross(arriving, leaving)
    _, visit, visits = np.unique(ring[:, 0] << 32 | ring[:, 1], return_inverse=True, return_counts=True)
    middles = np.round((ring + edges / 2) / _FINE_GRID) * _FINE_GRID
    is_fixed = (turns == 0) | (visits[visit] > 1), turns * _next(turns) >= 0
    order = np.arange(2 * len(ring) + 1) + np.column_stack(is_fixed).argmax()

    def in_order(at_corners: np.ndarray, at_middles: np.ndarray) -> np.ndarray:
        return np.stack([at_corners, at_middles], axis=1)[order // 2 % len(ring), order % 2]

    return _Stops(
        in_order(ring, middles),
        in_order(*is_fixed),
        in_order(turns, 0 * turns),
        in_order(ring + (leaving - arriving) / 2, middles),
        in_order(np.where(lengths > _previous(lengths), 1, -1), 0 * turns),
    )


def _next(values: np.ndarray) -> np.ndarray:
    """Quicker than `roll`, for the many short rings."""
    return np.concatenate([values[1:], values[:1]])


def _previous(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[-1:], values[:-1]])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def _without_repeats(ring: np.ndarray) -> np.ndarray:
    return ring[(ring != _previous(ring)).any(axis=1)]
