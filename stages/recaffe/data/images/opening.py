"""From a file to its images, by what its first bytes say."""

from pathlib import Path

import numpy as np

from recaffe.data.images.photos import ImageFile
from recaffe.data.images.rasters import Raster
from recaffe.data.images.tiff import TIFF_SIGNATURES, tiff_images
from recaffe.errors import DataError
from recaffe.formats.files import PathLike, reading


def open_pages(path: PathLike) -> list[Raster]:
    """One image, or each page of a TIFF stack."""
    pages: list[Raster] = list(tiff_images(Path(path))) if is_tiff(path) else []
    return pages or [ImageFile.read(path)]


def is_tiff(path: PathLike) -> bool:
    with reading(path), Path(path).open("rb", buffering=0) as file:
        return file.read(4) in TIFF_SIGNATURES


def open_image(path: PathLike) -> Raster:
    image, *others = open_pages(path)
    if others:
        raise DataError(f"{path} is a stack of {len(others) + 1} pages, where one image is needed. Save each apart.")
    return image


def read_image(path: PathLike) -> np.ndarray:
    """H×W×3 BGR with EXIF rotation applied: uint8, or float32 from 0 to 255 for a source deeper than 8 bits."""
    return open_image(path).pixels()
