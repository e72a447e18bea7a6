"""For formats in which several pictures make one label."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.sources.canvas import numbered_mask
from recaffe.data.sources.masks import Mask, Value, read_mask, rgb_of
from recaffe.errors import DataError

_SOFT_SHARE = 0.5
"""At a soft edge, at most this share of what is not black lies in shades below the brightest."""


def stacked(layers: Sequence[tuple[Path, Value | None]], ground: Value, encoding: str, image: Raster) -> Mask:
    """Smaller shapes lie over larger ones. A layer without a label keeps the value that it was painted with."""
    shapes = sorted((_shape(path, label, image) for path, label in layers), key=lambda shape: -shape[1].size)
    numbers = np.zeros(shapes[0][3], np.uint16)
    for number, (path, pixels, _, size) in enumerate(shapes, start=1):
        if size != numbers.shape:
            raise DataError(f"{path} and {shapes[0][0]} are masks of one image. Give them one size.")
        shared = np.bincount(numbers.flat[pixels], minlength=number + 1)[1:]
        other, other_pixels, *_ = shapes[shared.argmax()]
        is_inside = shared.max() >= 0.98 * pixels.size and pixels.size < 0.9 * other_pixels.size
        if 3 * shared.max() > pixels.size + other_pixels.size and not is_inside:
            raise DataError(
                f"{other} and {path} show nearly the same shape, as two people's drawings do. "
                "Choose one set of masks with --masks or --mask-suffix, and pass --format folders."
            )
        numbers.flat[pixels] = number
    return numbered_mask(numbers, [ground, *(shape[2] for shape in shapes)], encoding, upright=False)


def _shape(path: Path, label: Value | None, image: Raster) -> tuple[Path, np.ndarray, Value, tuple[int, ...]]:
    """The file, its painted pixels as flat indices, their label, and its size."""
    mask = read_mask(path)
    levels = np.array([max(rgb_of(value)) for value in mask.values])
    top = levels.max()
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
    return path, np.flatnonzero(is_painted[mask.regions]), painted_with if label is None else label, mask.regions.shape
