"""For formats in which several pictures make one label."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.sources.canvas import numbered_mask
from recaffe.data.sources.masks import TRANSPARENT, Mask, Value, read_mask, rgb_of
from recaffe.errors import DataError

_SOFT_SHARE = 0.5
"""At a soft edge, at most this share of what is not black lies in shades below the brightest."""
_SAMPLED_IMAGES = 20
_REPEATED_SHARE = 0.25
"""Of the masks that follow an image's first. Objects overlap by chance far more seldom."""

Layers = Sequence[tuple[Path, Value | None]]
"""One image's masks. One without a label keeps the value that it was painted with."""


class _Shape(NamedTuple):
    path: Path
    pixels: np.ndarray
    """Those that are painted, as flat indices."""
    label: Value
    size: tuple[int, ...]


def stacked(layers: Layers, ground: Value, encoding: str, image: Raster) -> Mask:
    """Smaller shapes lie over larger ones."""
    shapes = _largest_first(layers)
    numbers = np.zeros(shapes[0].size, np.uint16)
    for number, shape in enumerate(shapes, start=1):
        numbers.flat[shape.pixels] = number
    return numbered_mask(numbers, [ground, *(shape.label for shape in shapes)], encoding, upright=False)


def white_on_black(path: Path, image: Raster | None = None) -> Mask:
    """The mask as it is, unless its values would make the ground the shape."""
    mask = read_mask(path)
    if mask.values[0] == 0 and mask.colours in ([255], [255, 0]):  # A tool has fitted a palette to black and white.
        return mask.by_colour()
    if set(mask.values) == {TRANSPARENT, 0}:  # Drawn in black on a clear layer.
        return replace(mask, values=[255 * (value == 0) for value in mask.values])
    return mask


def refuse_second_opinions(by_image: Iterable[Iterable[Path]], format_name: str) -> None:
    """Masks that often repeat each other are not objects or classes of their own."""
    several = [paths for paths in map(list, by_image) if paths[1:]]
    sampled = several[:: math.ceil(len(several) / _SAMPLED_IMAGES) or 1]
    repeats = [both for paths in sampled for both in _repeats(_largest_first([(path, None) for path in paths]))]
    if len(repeats) > _REPEATED_SHARE * sum(len(paths) - 1 for paths in sampled):
        raise DataError(
            f"{repeats[0][0]} and {repeats[0][1]} show nearly the same shape, as two people's drawings do. "
            "Choose one set of masks with --masks or --mask-suffix, and pass --format folders. "
            f"To use them all, pass --format {format_name} (format in the config)."
        )


def _repeats(shapes: list[_Shape]) -> Iterator[tuple[Path, Path]]:
    numbers = np.zeros(shapes[0].size, np.uint16)
    for number, (path, pixels, _, _) in enumerate(shapes, start=1):
        shared = np.bincount(numbers.flat[pixels], minlength=number + 1)[1:]
        other = shapes[shared.argmax()]
        is_inside = shared.max() >= 0.98 * pixels.size and pixels.size < 0.9 * other.pixels.size
        if 3 * shared.max() > pixels.size + other.pixels.size and not is_inside:
            yield other.path, path
        numbers.flat[pixels] = number


def _largest_first(layers: Layers) -> list[_Shape]:
    shapes = sorted((_shape(*layer) for layer in layers), key=lambda shape: -shape.pixels.size)
    if other := next((shape for shape in shapes if shape.size != shapes[0].size), None):
        raise DataError(f"{other.path} and {shapes[0].path} are masks of one image. Give them one size.")
    return shapes


def _shape(path: Path, label: Value | None) -> _Shape:
    mask = white_on_black(path)
    levels = np.array([max(rgb_of(value)) for value in mask.values])
    top = int(levels.max())
    is_painted = levels > (max(top, 128) if mask.lossy else top) / 2
    counts = mask.count()
    if (
        not mask.lossy
        and counts[(levels > 0) & (levels < top)].max(initial=0) > _SOFT_SHARE * counts[levels == top].sum()
    ):
        raise DataError(
            f"{path} has several classes, where one shape is needed. Give the folder of one set of masks after "
            "--masks, and pass --format folders."
        )
    painted_with = 255 if mask.lossy else mask.values[levels.argmax()]
    pixels = np.flatnonzero(is_painted[mask.regions])
    return _Shape(path, pixels, painted_with if label is None else label, mask.regions.shape)
