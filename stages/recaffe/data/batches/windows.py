"""R-CNN's window files, and the warping of a window to a square."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from recaffe.errors import DataError
from recaffe.formats.files import PathLike
from recaffe.formats.lists import numbered_lines


class Box(NamedTuple):
    """Both corners lie inside it."""

    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True, slots=True)
class Proposal:
    image: str
    label: int
    overlap: float
    box: Box


def read_windows(path: PathLike) -> list[Proposal]:
    """For each image: `# index`, its path, channels, height, width, a count, then `label overlap x1 y1 x2 y2` rows."""
    lines = numbered_lines(path)
    starts = [index for index, (_, line) in enumerate(lines) if line.startswith("#")]
    if starts[:1] != [0]:
        raise DataError(f'{path} is not a window file. Begin each image with a line such as "# 0".')
    proposals = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        try:
            proposals += _proposals([line for _, line in lines[start + 1 : end]])
        except (ValueError, IndexError, OverflowError):
            raise DataError(
                f"{path}:{lines[start][0]}: this image's entry is malformed. Give its path, channels, height, width "
                "and number of windows, then for each window: label overlap x1 y1 x2 y2."
            ) from None
    return proposals


def _proposals(lines: list[str]) -> list[Proposal]:
    numbers = " ".join(lines[1:]).split()
    rows = np.array(numbers[4:], np.float32).reshape(int(numbers[3]), 6).tolist()  # As exact as the thresholds.
    return [Proposal(lines[0], int(label), overlap, Box(*map(int, box))) for label, overlap, *box in rows]


def warp(
    image: np.ndarray, box: Box, size: int, context_pad: int, square: bool, mirror: bool
) -> tuple[np.ndarray, slice, slice]:
    """The box of an H×W×C image as C×h×w, and the rows and columns that it covers in a `size`×`size` square.

    It covers less than all where its context reaches past the image.
    """
    if context_pad or square:
        box = _with_context(box, np.float32(size) / np.float32(size - 2 * context_pad), square)
    source_rows, rows = _spans(box.top, box.bottom, image.shape[0], size, mirror=False)
    source_columns, columns = _spans(box.left, box.right, image.shape[1], size, mirror)
    cut = image[source_rows, source_columns]
    if not cut.size or rows.stop <= rows.start or columns.stop <= columns.start:
        raise DataError(f"the window {tuple(box)} has no pixel on the image. Correct it.")
    warped = cv2.resize(cut, (columns.stop - columns.start, rows.stop - rows.start))
    return (warped[:, ::-1] if mirror else warped).transpose(2, 0, 1), rows, columns


def _with_context(box: Box, scale: np.float32, square: bool) -> Box:
    halves = np.array([box.right - box.left + 1, box.bottom - box.top + 1], np.float32) / 2
    centre = np.array(box[:2], np.float32) + halves
    reach = (halves.max() if square else halves) * scale
    return Box(*map(_rounded, [*(centre - reach), *(centre + reach)]))


def _spans(first: int, last: int, length: int, size: int, mirror: bool) -> tuple[slice, slice]:
    """Along one axis: the part of the box that is on the image, and where that lands."""
    before, after = max(0, -first), max(0, last - length + 1)
    scale = np.float32(size) / np.float32(max(1, last - first + 1))
    start = _rounded((after if mirror else before) * scale)
    covered = _rounded((last - first + 1 - before - after) * scale)
    return slice(first + before, max(0, last + 1 - after)), slice(start, min(size, start + covered))


def _rounded(value: np.float32) -> int:
    """Halves go away from 0, as in C."""
    return int(math.copysign(abs(float(value)) + 0.5, value))
