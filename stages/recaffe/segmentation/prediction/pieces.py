"""An image's labels come in pieces, so that none of what is made from them needs a whole scene at once."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from recaffe.data.images import Window
from recaffe.data.overlays import Palette, overlay


class Piece(NamedTuple):
    """They come row by row, from left to right."""

    region: Window
    channels: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray | None = None
    """h×w: the probability of each pixel's label."""
    probabilities: np.ndarray | None = None
    """C×h×w. Both are float32, with NaN where there is no data."""


def strips(pieces: Iterable[Piece]) -> Iterator[np.ndarray]:
    """The labels of each row of pieces."""
    for _, row in groupby(pieces, lambda piece: piece.region[0]):
        yield np.hstack([piece.labels for piece in row])


def whole(pieces: Iterable[Piece]) -> np.ndarray:
    return np.vstack(list(strips(pieces)))


class Overview:
    """The overlay of an image, or of a stack's pages in a grid. It skips pixels to stay within `side`."""

    def __init__(self, sizes: Sequence[tuple[int, int]], palette: Palette, side: int) -> None:
        self._palette, self._across = palette, math.ceil(math.sqrt(len(sizes)))
        cells, largest = np.array([math.ceil(len(sizes) / self._across), self._across]), np.max(sizes, axis=0)
        self._step = math.ceil(max(cells * largest) / side)
        self._cell = -(-largest // self._step)
        self.picture = np.zeros((*cells * self._cell, 3), np.uint8)

    def drawing(self, page: int, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Draws the pieces as they pass."""
        corner = self._cell * divmod(page, self._across)
        for piece in pieces:
            shown = tuple(slice(-part.start % self._step, None, self._step) for part in piece.region)
            top, left = corner + [math.ceil(part.start / self._step) for part in piece.region]
            if (labels := piece.labels[shown]).size:
                drawn = overlay(piece.channels[shown], labels, self._palette)
                self.picture[top : top + len(drawn), left : left + drawn.shape[1]] = drawn
            yield piece
