"""Where a GeoTIFF lies on the map."""

from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images.rasters import Raster, Window
from recaffe.data.images.tiff import TiffImage
from recaffe.errors import from_extra

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _KEYS = 33550, 33922, 34264, 34735
_GEO_TAGS = (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _KEYS, 34736, 34737, 50844)


def geo_tags(image: Raster) -> list[tuple[Any, ...]]:
    """As tifffile writes them. They hold for any picture of the image's size."""
    tags = map(image.tags.get, _GEO_TAGS) if isinstance(image, TiffImage) else ()
    return [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags if tag]


def has_sidecar(path: Path) -> bool:
    """Whether a world file beside the image gives its coordinates: .tfw for .tif, .jgw for .jpg, and so on."""
    suffix = path.suffix
    endings = (suffix[:2] + suffix[-1:] + "w", suffix + "w", ".wld")
    return any(path.with_suffix(spelt).exists() for ending in endings if suffix for spelt in (ending, ending.upper()))


def copy_sidecar(image: Path, tiff: Path) -> None:
    """Gives a TIFF the coordinates that GDAL finds for the image."""
    rasterio = from_extra("rasterio", "geo")
    with rasterio.open(image) as source:
        transform, crs = source.transform, source.crs
    with rasterio.open(tiff, "r+", transform=transform) as target:
        target.transform = transform
        if crs:
            target.crs = crs


def footprint(image: Raster, window: Window) -> tuple[float, ...] | None:
    """West, south, east and north, for an image that has north at its top."""
    tags = image.tags if isinstance(image, TiffImage) else {}
    if _PIXEL_SCALE not in tags or _TIE_POINTS not in tags:
        return None
    scale, tie = np.array(tags[_PIXEL_SCALE].value[:2]) * (1, -1), np.ravel(tags[_TIE_POINTS].value)
    rows, columns = (range(side)[part] for side, part in zip(image.size, window, strict=True))
    corners = np.array([[columns.start, rows.stop], [columns.stop, rows.start]])
    return tuple((tie[3:5] + (corners - tie[:2]) * scale).ravel().tolist())
