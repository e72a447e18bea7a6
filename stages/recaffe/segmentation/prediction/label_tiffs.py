"""Predictions as TIFF: with coordinates, with several pages, or too large to hold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from recaffe.data.dataset import ignore_label_for
from recaffe.data.images import Raster
from recaffe.data.images.geo import copy_sidecar, geo_tags
from recaffe.data.images.tiff import GDAL_NODATA
from recaffe.data.images.tiff_planes import whole_or_refused
from recaffe.data.overlays import Palette, colourise, describing
from recaffe.errors import FormatError
from recaffe.formats.files import output_file

TILE = 256
MAKER = "recaffe"
CLASSIC_BYTES = 2**31
"""Half of what a TIFF can hold, which leaves room for padded tiles."""


def write_label_tiff(
    path: Path,
    images: Sequence[Raster],
    labels: Iterable[Iterable[np.ndarray]],
    palette: Palette,
    sidecar_of: Path | None,
    classes: Sequence[str] = (),
) -> None:
    """A page for each image, from its labels in strips. `sidecar_of` is an image with a world file."""
    import tifffile

    ignored = ignore_label_for(len(palette))
    dtype = np.min_scalar_type(ignored)
    colours = colourise(np.arange(ignored + 1), palette).T.astype(np.uint16) * 257
    is_big = sum(math.prod(image.size) for image in images) * dtype.itemsize > CLASSIC_BYTES
    is_stack = len(images) > 1  # ImageJ opens no tiles.
    with output_file(path) as partial:
        with tifffile.TiffWriter(partial, bigtiff=is_big, ome=False) as file:
            for image, strips in zip(images, labels, strict=True):
                file.write(
                    np.vstack(list(strips)) if is_stack else _tiles(strips),
                    shape=image.size,
                    dtype=dtype,
                    tile=None if is_stack else (TILE, TILE),
                    compression="zlib",
                    photometric="palette",
                    colormap=colours,
                    software=MAKER,
                    description=describing(classes),
                    metadata=None,
                    maxworkers=1,
                    extratags=[*geo_tags(image), (GDAL_NODATA, "s", 0, str(ignored), False)],
                )
        if sidecar_of:
            copy_sidecar(sidecar_of, partial)


def is_marked_tiff(path: Path, mark: str = MAKER) -> bool:
    """Whether the file names this as its software."""
    if not path.is_file():
        return False

    import tifffile

    try:
        with whole_or_refused(path), tifffile.TiffFile(path) as file:
            return file.pages.first.software == mark
    except FormatError:
        return False


def _tiles(strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for rows in _rows_of_tiles(strips):
        yield from np.hsplit(rows, range(TILE, rows.shape[1], TILE))


def _rows_of_tiles(strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    rest: list[np.ndarray] = []
    for strip in strips:
        rows = np.vstack([*rest, strip])
        *complete, last = np.vsplit(rows, range(TILE, len(rows), TILE))
        yield from complete
        rest = [last]
    yield from rest
