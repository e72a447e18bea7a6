"""Whether a georeferenced mask lies where its image does."""

from pathlib import Path

import numpy as np

from recaffe.data.images import Raster, TiffImage, open_pages
from recaffe.data.images.tiff import GEO_KEYS, PIXEL_SCALE, TIE_POINTS, TRANSFORM
from recaffe.errors import DataError

_SLACK = 0.6
"""In pixels. Many writers confuse a pixel's centre with its corner."""
_PIXEL_IS_POINT = [1025, 0, 1, 2]


def check_grid(image: Raster, path: Path) -> None:
    """`path` is a TIFF that is laid on the image pixel for pixel. Without coordinates, it is taken to fit."""
    if (own := _grid(image)) is None:
        return
    other = open_pages(path)[0]
    if other.size != image.size or (others := _grid(other)) is None:
        return
    height, width = image.size
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    steps = np.linalg.solve(own, others)
    if (distance := np.abs(steps @ corners - corners).max()) > _SLACK:
        found = "has its rows the other way up" if steps[1, 1] < 0 else f"lies up to {distance:,.1f} pixels off"
        raise DataError(
            f"By its coordinates, {path} {found}, compared with {image.place}. Put it on the image's grid, as with "
            "`rio warp MASK NEW --like IMAGE`. If its pixels fit as they are, remove its coordinates, as with "
            "`gdal_edit -unsetgt`."
        )


def _grid(image: Raster) -> np.ndarray | None:
    """The 3×3 matrix from a column and a row to a place on the map."""
    tags = {code: np.ravel(tag.value) for code, tag in image.geo.items()} if isinstance(image, TiffImage) else {}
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
