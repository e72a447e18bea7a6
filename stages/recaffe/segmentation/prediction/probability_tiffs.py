"""Each class's probability, as a TIFF of floats with a band for each class."""

import html
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import BinaryIO

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.images.geo import copy_sidecar, geo_tags
from recaffe.data.images.tiff import GDAL_NODATA
from recaffe.formats.files import output_file
from recaffe.segmentation.prediction.label_tiffs import CLASSIC_BYTES, MAKER
from recaffe.segmentation.prediction.pieces import Piece
from recaffe.segmentation.prediction.windows import Span

PROBABILITIES_MAKER = f"{MAKER}, probabilities"
_GDAL_METADATA = 42112
_TILE_MULTIPLE = 16

Grid = tuple[list[Span], list[Span]]


class ProbabilityTiles:
    """Each piece is one tile of each band, and goes to the end of the file at once.

    tifffile takes tiles only band after band, which would mean holding a whole scene.
    """

    def __init__(self, file: BinaryIO, grids: Sequence[Grid], classes: int) -> None:
        self._file, self._sizes = file, list(map(_tile_size, grids))
        self.places = [np.zeros((2, classes, len(down) * len(across)), np.int64) for down, across in grids]
        """For each page, the offsets and the lengths of its tiles."""

    def storing(self, page: int, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Writes the pieces as they pass."""
        from imagecodecs import deflate_encode, floatpred_encode

        tile = np.zeros(self._sizes[page], "<f4")
        for number, piece in enumerate(pieces):
            assert piece.probabilities is not None
            for band, plane in enumerate(piece.probabilities):
                tile.fill(0)
                tile[: plane.shape[0], : plane.shape[1]] = plane
                content = deflate_encode(floatpred_encode(tile).tobytes(), level=1)
                self.places[page][:, band, number] = self._file.tell(), len(content)
                self._file.write(content)
            yield piece._replace(probabilities=None)


@contextmanager
def probability_tiff(
    path: Path, images: Sequence[Raster], grids: Sequence[Grid], classes: Sequence[str], sidecar_of: Path | None
) -> Iterator[ProbabilityTiles]:
    """A page for each image, whose pieces come in its grid. The file appears when the block ends well."""
    import tifffile

    with output_file(path) as partial:
        _write_without_tiles(partial, images, grids, classes)
        with partial.open("ab") as file:
            yield (tiles := ProbabilityTiles(file, grids, len(classes)))
        with tifffile.TiffFile(partial, mode="r+") as tiff:
            kind = "Q" if tiff.is_bigtiff else "I"
            for page, places in zip(tiff.pages, tiles.places, strict=True):
                for name, numbers in zip(("TileOffsets", "TileByteCounts"), places, strict=True):
                    page.aspage().tags[name].overwrite(numbers.ravel().tolist(), dtype=kind)
        if sidecar_of:
            copy_sidecar(sidecar_of, partial)


def _write_without_tiles(path: Path, images: Sequence[Raster], grids: Sequence[Grid], classes: Sequence[str]) -> None:
    import tifffile

    # GDAL undoes the escaping twice.
    items = (
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{html.escape(html.escape(name, False))}</Item>'
        for band, name in enumerate(classes)
    )
    names = f"<GDALMetadata>{''.join(items)}</GDALMetadata>".encode(errors="replace")
    tags = [(GDAL_NODATA, "s", 0, "nan", False), (_GDAL_METADATA, "s", 0, names, False)]
    is_big = sum(math.prod(image.size) for image in images) * len(classes) * 4 > CLASSIC_BYTES
    with tifffile.TiffWriter(path, bigtiff=is_big, byteorder="<", ome=False) as file:
        for image, (down, across) in zip(images, grids, strict=True):
            file.write(
                repeat(b"", len(classes) * len(down) * len(across)),
                shape=(len(classes), *image.size),
                dtype=np.float32,
                tile=_tile_size((down, across)),
                compression="zlib",
                predictor="floatingpoint",
                photometric="minisblack",
                planarconfig="separate",
                software=PROBABILITIES_MAKER,
                metadata=None,
                extratags=[*geo_tags(image), *tags],
            )


def _tile_size(grid: Grid) -> tuple[int, int]:
    """Windows are evenly spaced, at a multiple that TIFF allows. Only a lone window needs rounding."""
    height, width = (math.ceil(spans[0].kept.stop / _TILE_MULTIPLE) * _TILE_MULTIPLE for spans in grid)
    return height, width
