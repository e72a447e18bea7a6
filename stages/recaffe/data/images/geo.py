"""Where a GeoTIFF lies on the map."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images.rasters import Joined, Raster, Window
from recaffe.data.images.tiff import PIXEL_SCALE, TIE_POINTS, TiffImage
from recaffe.errors import FormatError, from_extra
from recaffe.formats.files import read_bytes


def geo_tags(image: Raster) -> list[tuple[Any, ...]]:
    """As tifffile writes them. They hold for any picture of the image's size."""
    tags = _own_tags(image).values()
    # It takes text beyond ASCII only as bytes.
    values = (tag.value.encode() if isinstance(tag.value, str) else tag.value for tag in tags)
    return [(tag.code, tag.dtype, tag.count, value, False) for tag, value in zip(tags, values, strict=True)]


def is_placed(image: Raster) -> bool:
    """Whether the file itself has its coordinates."""
    return bool((tiff := _first_tiff(image)) and tiff.is_placed)


def has_sidecar(path: Path) -> bool:
    """Whether a file beside the image gives its coordinates: GDAL's .aux.xml, .tfw for .tif, .jgw for .jpg…"""
    notes = path.with_name(f"{path.name}.aux.xml")
    if notes.is_file() and b"<GeoTransform>" in read_bytes(notes):
        return True
    suffix = path.suffix
    endings = (suffix[:2] + suffix[-1:] + "w", suffix + "w", ".wld")
    return any(path.with_suffix(spelt).exists() for ending in endings if suffix for spelt in (ending, ending.upper()))


def copy_sidecar(image: Path, tiff: Path) -> None:
    """Gives a TIFF the coordinates that GDAL finds for the image."""
    rasterio = from_extra("rasterio", "geo")
    with warnings.catch_warnings(action="ignore"), rasterio.open(image) as source, rasterio.open(tiff, "r+") as target:
        if source.transform.is_identity:
            raise FormatError(f"The world file beside {image} cannot be read. Give it its six numbers, or remove it.")
        target.transform = source.transform
        if source.crs:
            target.crs = source.crs


def footprint(image: Raster, window: Window) -> tuple[float, ...] | None:
    """West, south, east and north, for an image that has north at its top."""
    tags = _own_tags(image)
    if PIXEL_SCALE not in tags or TIE_POINTS not in tags:
        return None
    scale, tie = np.array(tags[PIXEL_SCALE].value[:2]) * (1, -1), np.ravel(tags[TIE_POINTS].value)
    rows, columns = (range(side)[part] for side, part in zip(image.size, window, strict=True))
    corners = np.array([[columns.start, rows.stop], [columns.stop, rows.start]])
    return tuple((tie[3:5] + (corners - tie[:2]) * scale).ravel().tolist())


def _own_tags(image: Raster) -> dict[int, Any]:
    return tiff.geo if (tiff := _first_tiff(image)) else {}


def _first_tiff(image: Raster) -> TiffImage | None:
    first = image.parts[0] if isinstance(image, Joined) else image
    return first if isinstance(first, TiffImage) else None
