"""Which files, and which of their pages, make one image for a model."""

import re
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

from recaffe.data.images import Joined, Raster, open_pages
from recaffe.data.inputs import Bands
from recaffe.errors import DataError, FormatError, listed

_NUMBERED = re.compile(r"(.+)_\d{4}")


def band_files(path: Path, bands: Bands | None) -> tuple[str, tuple[Path, ...]]:
    """The image's name and files: nnU-Net's NAME_0000, NAME_0001… if `path` is one of those and has too few bands."""
    if bands and (numbered := _NUMBERED.fullmatch(path.stem)) and _lacks_bands(path, bands):
        files = tuple(takewhile(Path.exists, (path.with_stem(f"{numbered[1]}_{number:04}") for number in count())))
        if path in files:
            return numbered[1], files
    return path.stem, (path,)


def open_images(files: Sequence[Path], bands: Bands | None) -> list[Raster]:
    """One image, or each of a stack. A stack with a page for each of the model's bands is one image."""
    first, *others = stacks = [open_pages(file) for file in files]
    if any(len(stack) != len(first) for stack in others):
        raise DataError(f"{listed(files)} are bands of one image. Give them one number of pages.")
    if others:
        return [Joined(parts) for parts in zip(*stacks, strict=True)]
    if bands and len(first) == bands.count > 1 and all(page.band_count == 1 for page in first):
        return [Joined(first)]
    return first


def _lacks_bands(path: Path, bands: Bands) -> bool:
    try:
        return open_images([path], bands)[0].band_count < bands.count
    except (DataError, FormatError):  # It is reported when its turn comes.
        return False
