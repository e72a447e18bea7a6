"""The little that is kept of each image in order to compare it with the others."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

SIDE = 48
EDGE = 192
_SAMPLES = 6 * SIDE  # Along each side. Averaging every pixel of a large image would take as long as decoding it.
_BLANK = 2  # Grey levels between the darkest and the lightest part.
_ROUNDING = 0.6  # Grey levels of detail that rounding and compression may make or lose.
_MOST_GAIN = 4  # Any more would make detail out of rounding.


@dataclass(frozen=True, slots=True)
class Look:
    """An image in grey, with its contrast stretched. Every blank image has the same look, which is all zeros."""

    thumbnail: bytes
    """SIDE × SIDE, whatever the image's proportions."""
    edges: bytes
    """4 × EDGE: the outermost pixels at the left, right, top and bottom. A shorter edge repeats its last pixel."""

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        """`image` is height × width × channels, from 0 to 255, and starts with BGR if it has three or more."""
        image = image[..., :3]
        step = max(1, len(image) // (2 * _SAMPLES))
        sampled = _grey(cv2.resize(image[step // 2 :: step], (_SAMPLES, _SAMPLES)))
        thumbnail = cv2.resize(sampled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        if np.ptp(thumbnail) < _BLANK:
            return cls(bytes(SIDE * SIDE), bytes(4 * EDGE))
        edges = [_edge(line) for line in (image[:, 0], image[:, -1], image[0], image[-1])]
        return cls(_stretched(thumbnail), b"".join(_stretched(edge) for edge in edges))

    @property
    def blank(self) -> bool:
        return not any(self.thumbnail)

    def picture(self) -> np.ndarray:
        return np.frombuffer(self.thumbnail, np.uint8).reshape(SIDE, SIDE).astype(np.float32)

    def detail(self) -> np.ndarray:
        """Whether each pixel is lighter or darker than the median around it, from -1 to 1.

        The median follows outlines and shading, so they leave no mark: two figures in the same place on a flat ground
        have nothing in common here. Faint texture counts as much as strong, so no one part outvotes the rest.
        """
        picture = self.picture()
        return signs(cv2.GaussianBlur(picture - cv2.medianBlur(picture, 5), (3, 3), 0.7), _ROUNDING)


def signs(differences: np.ndarray, faint: float) -> np.ndarray:
    """Near -1 or 1, but near 0 for differences that are well under `faint`."""
    return differences / np.sqrt(differences * differences + faint * faint)


def _grey(image: np.ndarray) -> np.ndarray:
    channels = np.atleast_3d(image)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if channels.shape[2] == 3 else channels[..., 0]
    return grey.astype(np.float32)


def _edge(line: np.ndarray) -> np.ndarray:
    grey = _grey(np.ascontiguousarray(line)[None])
    shrunk = cv2.resize(grey, (min(len(line), EDGE), 1), interpolation=cv2.INTER_AREA)
    return shrunk[0].take(np.arange(EDGE), mode="clip")


def _stretched(grey: np.ndarray) -> bytes:
    grey = grey - grey.min()
    return np.rint(grey * (255 / max(grey.max(), 255 / _MOST_GAIN))).astype(np.uint8).tobytes()
