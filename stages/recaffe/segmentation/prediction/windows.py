"""Cutting an image into windows that overlap."""

import math
from typing import NamedTuple

MARGIN = 160
"""Pixels of context around the part of a window that is kept."""
ALIGNMENT = 32
"""Windows begin at multiples of the nets' coarsest stride, so their grids are those of a single pass."""


class Span(NamedTuple):
    """Along one axis, what a window sees and what is kept of it."""

    seen: slice
    kept: slice


def grid(size: tuple[int, ...], window: int, size_multiple: int) -> tuple[list[Span], list[Span]]:
    """Down and across. An image with no more pixels than a window goes whole, whatever its shape."""
    height, width = size
    side, alignment = window if height * width > window**2 else max(size), math.lcm(ALIGNMENT, size_multiple)
    return spans(height, side, alignment), spans(width, side, alignment)


def enlarged(span: Span, factor: int, length: int) -> Span:
    """From the pixels of a shrunk image to those of the whole one, which has this length."""
    return Span(*(slice(part.start * factor, min(part.stop * factor, length)) for part in span))


def spans(length: int, window: int, alignment: int) -> list[Span]:
    """The windows are as even as alignment allows."""
    if length <= window:
        return [Span(slice(0, length), slice(0, length))]
    margin = max(min(MARGIN, window // 4) // alignment, 1) * alignment
    most = max((window - 2 * margin) // alignment, 1) * alignment
    step = math.ceil(length / math.ceil(length / most) / alignment) * alignment
    return [
        Span(slice(max(start - margin, 0), min(start + step + margin, length)), slice(start, min(start + step, length)))
        for start in range(0, length, step)
    ]


def within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)
