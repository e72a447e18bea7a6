"""Drawing a label from outlines and patches. A pixel is inside an outline if its centre is."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from recaffe.data.images import Raster, Window
from recaffe.data.sources.export import Malformed
from recaffe.data.sources.masks import BACKGROUND, IGNORE, Mask, Value, canonical

# The sizes that LabelMe's own export gives to lines and points.
LINE_WIDTH = 10
POINT_RADIUS = 5

_OVERSHOOT = 0.05
"""Of an image's side: how far beyond it the centre of a shape that was drawn on it may lie."""


class Canvas:
    """Later shapes cover earlier ones. Coordinates are (x, y), and the first pixel spans from 0 to 1."""

    def __init__(self, image: Raster, height: Any = None, width: Any = None) -> None:
        """`height` and `width` are what the file declares. EXIF may have swapped them."""
        self.size = (round(float(height)), round(float(width))) if height and width else image.size
        if sorted(self.size) != sorted(image.size):
            raise Malformed(f"it is for an image of {width}×{height}, and its image is {image.size[1]}×{image.size[0]}")
        self._is_sized = bool(height and width)
        self._shapes: list[tuple[Value, Window, np.ndarray]] = []

    def patch(self, label: Any, inside: np.ndarray, left: int = 0, top: int = 0) -> None:
        """What is to be ignored goes below all that has a class."""
        rows, columns = (
            slice(min(max(start, 0), side), max(min(start + length, side), 0))
            for start, length, side in zip((top, left), inside.shape, self.size, strict=True)
        )
        inside = inside[max(-top, 0) :, max(-left, 0) :][: rows.stop - rows.start, : columns.stop - columns.start]
        x, y, width, height = cv2.boundingRect(inside.astype(np.uint8))
        window = slice(rows.start + y, rows.start + y + height), slice(columns.start + x, columns.start + x + width)
        shape = label_value(label), window, inside[y : y + height, x : x + width].astype(bool)
        self._shapes.insert(0 if label == IGNORE else len(self._shapes), shape)

    def polygon(self, label: Any, points: Any) -> None:
        starts = self.checked(points)
        if len(starts) < 3:
            return
        left, top = np.floor(starts.min(0)).clip(0, self.size[::-1]).astype(int)
        right, bottom = np.ceil(starts.max(0)).clip(0, self.size[::-1]).astype(int)
        starts = starts - (left + 0.5, top + 0.5)
        (x0, y0), (x1, y1) = starts.T, np.roll(starts, -1, axis=0).T
        first, end = np.ceil(np.sort([y0, y1], axis=0)).clip(0, bottom - top).astype(int)
        edge = np.repeat(np.arange(len(starts)), end - first)
        row = np.concatenate([np.arange(*span) for span in zip(first, end, strict=True)])
        column = np.ceil(x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]).clip(0, right - left)
        crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
        np.add.at(crossings, (row, column.astype(int)), 1)
        self.patch(label, crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] % 2, left, top)

    def box(self, label: Any, centre: Any, halves: Any, degrees: float = 0) -> None:
        """It is turned clockwise about its centre."""
        self.polygon(label, turned(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * halves, degrees) + centre)

    def ellipse(self, label: Any, centre: Any, radii: Any, degrees: float = 0) -> None:
        angles = np.radians(np.arange(360))
        self.polygon(label, turned(np.column_stack([np.cos(angles), np.sin(angles)]) * radii, degrees) + centre)

    def line(self, label: Any, points: Any) -> None:
        path = self.checked(points)
        for start, end in pairwise(path):
            angle = math.degrees(math.atan2(*(end - start)[::-1]))
            self.box(label, (start + end) / 2, (math.dist(start, end) / 2, LINE_WIDTH / 2), angle)
        self.dots(label, path[1:-1])

    def dots(self, label: Any, points: Any) -> None:
        for point in self.checked(points):
            self.ellipse(label, point, POINT_RADIUS)

    def checked(self, points: Any) -> np.ndarray:
        array = np.array(points, float).reshape(-1, 2)
        if not np.isfinite(array).all():
            raise Malformed("a shape has a coordinate that is no number")
        if (np.abs(array) > 10 * max(self.size)).any():
            raise Malformed("a shape lies far outside its image")
        if array.size and not self._is_sized:  # Nothing else would show that the image is another than was labelled.
            centre, sides = (array.min(axis=0) + array.max(axis=0)) / 2, np.array(self.size[::-1])
            if (np.abs(centre - sides / 2) > (0.5 + _OVERSHOOT) * sides).any():
                raise Malformed(
                    f"the shape around ({centre[0]:.0f}, {centre[1]:.0f}) lies mostly outside its image of "
                    f"{sides[0]}×{sides[1]}, as if that was resized, cropped or turned after it was labelled"
                )
        return array

    def mask(self, title: str, has_depth: bool = True, upright: bool = True) -> Mask:
        """Unless the shapes' order is one of depth, none is hidden wholly."""
        numbers = np.zeros(self.size, np.min_scalar_type(len(self._shapes)))
        numbered = list(enumerate(self._shapes, start=1))
        for number, (_, window, inside) in numbered:
            numbers[window][inside] = number
        if not has_depth:
            hidden = [each for each in numbered if each[0] not in numbers[each[1][1]]]
            for number, (label, window, inside) in hidden:
                if label not in (IGNORE, BACKGROUND):
                    numbers[window][inside] = number
        return numbered_mask(numbers, [BACKGROUND, *(label for label, _, _ in self._shapes)], title, upright)


def turned(points: np.ndarray, degrees: float) -> np.ndarray:
    """Clockwise about the origin."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points @ np.array([[cos, sin], [-sin, cos]])


def label_value(label: Any) -> Value:
    if type(label) not in (str, int) or canonical(label) == "":
        raise Malformed("a class has no name")
    return canonical(label)


def numbered_mask(numbers: np.ndarray, labels: Sequence[Value], title: str, upright: bool) -> Mask:
    """From a map of positions in `labels` to one region for each label that shows."""
    is_shown = np.zeros(len(labels), bool)
    is_shown[numbers] = True
    values = list(dict.fromkeys(label for label, shows in zip(labels, is_shown, strict=True) if shows))
    regions = [values.index(label) if label in values else 0 for label in labels]
    return Mask(np.array(regions, np.min_scalar_type(len(values)))[numbers], values, title, upright=upright)
