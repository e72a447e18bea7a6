"""Where a GeoTIFF lies on the map."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images.rasters import Joined, Raster, Window
from recaffe.data.images.tiff import GEO_KEYS, PIXEL_SCALE, TIE_POINTS, TRANSFORM, TiffImage
from recaffe.errors import FormatError, from_extra
from recaffe.formats.files import read_bytes

_PIXEL_IS_POINT = [1025, 0, 1, 2]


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
    """West, south, east and north."""
    if (grid := map_grid(image)) is None:
        return None
    rows, columns = (range(side)[part] for side, part in zip(image.size, window, strict=True))
    corners = [(x, y, 1) for x in (columns.start, columns.stop) for y in (rows.start, rows.stop)]
    places = np.array(corners) @ grid[:2].T
    return (*places.min(axis=0).tolist(), *places.max(axis=0).tolist())


def map_grid(image: Raster) -> np.ndarray | None:
    """The 3×3 matrix from a column and a row to a place on the map."""
    tags = {code: np.ravel(tag.value) for code, tag in _own_tags(image).items()}
    transform, scale, tie, keys = (
        tags.get(code, np.empty(0)) for code in (TRANSFORM, PIXEL_SCALE, TIE_POINTS, GEO_KEYS)
    )
    if transform.size == 16:
        grid = transform.reshape(4, 4)[np.ix_([0, 1, 3], [0, 1, 3])].astype(float)
    elif scale.size > 1 and tie.size == 6:
        grid = np.diag([scale[0], -scale[1], 1.0])
        grid[:2, 2] = tie[3:5] - grid[:2, :2] @ tie[:2]
    else:
        return None
    # Writers that have no coordinates put the identity in their place.
    if not np.isfinite(grid).all() or not np.linalg.det(grid) or np.array_equal(np.abs(grid), np.eye(3)):
        return None
    if any(keys[start : start + 4].tolist() == _PIXEL_IS_POINT for start in range(4, keys.size, 4)):
        grid[:2, 2] -= grid[:2, :2].sum(axis=1) / 2
    return grid


def _own_tags(image: Raster) -> dict[int, Any]:
    return tiff.geo if (tiff := _first_tiff(image)) else {}


def _first_tiff(image: Raster) -> TiffImage | None:
    first = image.parts[0] if isinstance(image, Joined) else image
    return first if isinstance(first, TiffImage) else None
