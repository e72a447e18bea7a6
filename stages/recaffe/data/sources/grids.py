"""Whether a georeferenced mask lies where its image does."""

from pathlib import Path

import numpy as np

from recaffe.data.images import Raster, open_pages
from recaffe.data.images.geo import map_grid
from recaffe.errors import DataError

_SLACK = 0.6
"""In pixels. Many writers confuse a pixel's centre with its corner."""


def check_grid(image: Raster, path: Path) -> None:
    """`path` is a TIFF that is laid on the image pixel for pixel. Without coordinates, it is taken to fit."""
    if (own := map_grid(image)) is None:
        return
    other = open_pages(path)[0]
    if other.size != image.size or (others := map_grid(other)) is None:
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
