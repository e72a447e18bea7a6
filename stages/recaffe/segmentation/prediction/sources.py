"""From whatever a user gives to the channels that a net sees."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from recaffe.data.channels import read_channels
from recaffe.data.images import ArrayImage, ImageFile, Raster, Window
from recaffe.data.inputs import CHANNELS, Bands
from recaffe.errors import DataError
from recaffe.formats.files import PathLike
from recaffe.segmentation.prediction.admission import check_array, check_image
from recaffe.segmentation.prediction.grouping import band_files, open_images

Given = PathLike | Image.Image | np.ndarray

HELD_VALUES = 2**25
"""So many are read at once."""


@dataclass(frozen=True)
class Source:
    size: tuple[int, int]
    read: Callable[[Window], tuple[np.ndarray, np.ndarray | None]]
    """As `read_channels` does."""

    @classmethod
    def held(cls, channels: np.ndarray, missing: np.ndarray | None = None) -> "Source":
        return cls(channels.shape[:2], lambda window: (channels[window], None if missing is None else missing[window]))

    @classmethod
    def of(cls, image: Raster, bands: Bands | None) -> "Source":
        """An image is read now, unless it is large and can be read by windows."""
        check_image(image, bands)
        if isinstance(image, ImageFile) or is_small([image]):
            return cls.held(*read_channels(image, bands))
        return cls(image.size, partial(read_channels, image, bands))


def is_small(images: list[Raster], planes: int = 0) -> bool:
    """Whether they can be held at once, and so can that many values for each of their pixels."""
    return sum(math.prod(image.size) * max(image.band_count, CHANNELS, planes) for image in images) <= HELD_VALUES


def sources_of(given: Given, bands: Bands | None) -> Iterator[Source]:
    """One, or one for each page of a stack."""
    if isinstance(given, str | os.PathLike):
        images = open_images(band_files(Path(given), bands)[1], bands)
        if len({image.size for image in images}) > 1:
            raise DataError(f"The pages of {given} differ in size. Give them one by one, or use `recaffe predict`.")
        yield from (Source.of(image, bands) for image in images)
    elif isinstance(given, Image.Image):
        yield _from_pillow(given, bands)
    elif isinstance(given, np.ma.MaskedArray):
        yield _from_masked(given, bands)
    elif isinstance(given, np.ndarray):
        yield _from_array(np.asarray(given), bands)
    else:
        raise DataError(f"The image is a {type(given).__name__}. Give a path, a PIL image or a NumPy array.")


def _from_pillow(picture: Image.Image, bands: Bands | None) -> Source:
    """Modes I and F have no range of their own, and Pillow's conversions leave 0 to 255 in them."""
    image = ArrayImage.from_pillow(picture)
    if bands or picture.mode not in ("I", "F") or (picture.mode == "F" and image.bands().max() <= 1):
        return Source.of(image, bands)
    return _from_array(image.bands().repeat(CHANNELS, axis=2), None)


def _from_array(values: np.ndarray, bands: Bands | None) -> Source:
    check_array(values, bands)
    return Source(values.shape[:2], partial(read_channels, ArrayImage(values), bands)) if bands else Source.held(values)


def _from_masked(values: np.ma.MaskedArray, bands: Bands | None) -> Source:
    """That is how rasterio gives nodata."""
    source = _from_array(values.filled(0), bands)
    masked = np.ma.getmaskarray(values).reshape(*source.size, -1)
    masked = masked[..., [band - 1 for band in bands.picked] if bands else slice(None)].all(axis=2)

    def read(window: Window) -> tuple[np.ndarray, np.ndarray]:
        channels, missing = source.read(window)
        return channels, masked[window] if missing is None else masked[window] | missing

    return Source(source.size, read)
