"""GeoTIFFs as GDAL writes them."""

import numpy as np
import rasterio

PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_600_000)}


def write_geotiff(path, values, then=lambda file: None, **options):
    """From H×W×bands. `then` may add to the open file."""
    planes = np.atleast_3d(values).transpose(2, 0, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = dict(zip(("count", "height", "width"), planes.shape, strict=True))
    with rasterio.open(path, "w", **{"driver": "GTiff", "dtype": values.dtype} | shape | PLACE | options) as file:
        file.write(planes)
        then(file)
    return path
