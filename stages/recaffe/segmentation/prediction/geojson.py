"""Predictions as polygons on a map. GDAL traces them, a row of pixels at a time."""

import textwrap
import warnings
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.errors import DataError, from_extra
from recaffe.segmentation.prediction.coco import write_list
from recaffe.segmentation.prediction.outlines import signed_area

_DEGREES, _DECIMALS = "OGC:CRS84", 10
"""GeoJSON's longitude and latitude, to a hundredth of a millimetre."""
_LONGEST_EDGE = 256
"""In pixels. What is straight in the image is curved in degrees."""
_BATCH = 1000
_CACHE_BYTES = 2**26
"""GDAL's own default is a share of the machine's memory."""


def write_geojson(path: Path, label_tiff: Path, names: Mapping[int, str], image: Path) -> None:
    """A feature for each region of the labels in `names`. Without a known projection, it keeps the image's units."""
    rasterio, features = from_extra("rasterio", "geo"), from_extra("rasterio.features", "geo")
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
        rasterio.open(label_tiff) as placed,
        rasterio.open(label_tiff, GEOREF_SOURCES="NONE") as unplaced,
        path.open("w", encoding="utf-8") as file,
    ):
        points, their_crs = placed.gcps
        crs = placed.crs or their_crs
        crs = crs if crs and (crs.is_projected or crs.is_geographic) else None
        labels = rasterio.band(unplaced, 1)
        # The background is by far the largest polygon, and as its own mask the band leaves out label 0.
        mask = labels if 0 not in names and labels.dtype == "uint8" else None
        regions = ((shape, int(label)) for shape, label in features.shapes(labels, mask) if label in names)
        file.write('{"type":"FeatureCollection"' + ("" if crs else ',"crs":null'))
        try:
            with rasterio.transform.get_transformer(points or placed.transform)() as transformer:
                write_list(file, "features", _features(regions, names, transformer, crs))
        except (rasterio._err.CPLE_BaseError, ArithmeticError) as error:
            reason = textwrap.shorten(str(error), 70, placeholder="…")  # It may quote the whole projection.
            raise DataError(
                f"{image} has coordinates that give no longitude and latitude ({reason}). "
                "Mend its projection, or leave out --polygons."
            ) from None
        file.write("}\n")


def _features(
    regions: Iterator[tuple[dict[str, Any], int]], names: Mapping[int, str], transformer: Any, crs: Any
) -> Iterator[dict[str, Any]]:
    while batch := [(_rings(shape), label) for shape, label in islice(regions, _BATCH)]:
        shapes = _placed([rings for rings, _ in batch], transformer, crs)
        for (rings, label), shape in zip(batch, shapes, strict=True):
            outer, *holes = (abs(signed_area(ring)) for ring in rings)
            properties = {"class": names[label], "label": label, "pixels": round(outer - sum(holes))}
            yield {"type": "Feature", "properties": properties, "geometry": _wound(shape)}


def _placed(regions: list[list[np.ndarray]], transformer: Any, crs: Any) -> Iterator[dict[str, Any]]:
    """All points go together, since each call to GDAL takes milliseconds to set a projection up."""
    warp = from_extra("rasterio.warp", "geo")
    rings = list(chain.from_iterable(regions))
    columns, rows = np.vstack(rings).T
    own = shown = np.column_stack(transformer.xy(rows, columns, offset="ul"))
    if crs:
        shown = np.column_stack(warp.transform(crs, _DEGREES, *own.T)).round(_DECIMALS)
    if not np.isfinite(shown).all():
        raise ArithmeticError("a point lies outside the projection")
    ends = np.cumsum([len(ring) for ring in rings])[:-1]
    pairs = zip(np.vsplit(own, ends), np.vsplit(shown, ends), strict=True)
    for region in regions:
        own_rings, shown_rings = zip(*islice(pairs, len(region)), strict=True)
        crosses_antimeridian = crs and crs.is_projected and abs(np.diff(shown_rings[0][:, 0])).max() > 180
        chosen = own_rings if crosses_antimeridian else shown_rings
        shape = {"type": "Polygon", "coordinates": [ring.tolist() for ring in chosen]}
        yield warp.transform_geom(crs, _DEGREES, shape, precision=_DECIMALS) if crosses_antimeridian else shape


def _rings(shape: dict[str, Any]) -> list[np.ndarray]:
    return [_with_short_edges(np.array(ring)) for ring in shape["coordinates"]]


def _with_short_edges(ring: np.ndarray) -> np.ndarray:
    lengths = abs(np.diff(ring, axis=0)).sum(axis=1)
    if lengths.max() <= _LONGEST_EDGE:
        return ring
    parts = np.append(0, np.ceil(lengths / _LONGEST_EDGE).cumsum())
    return np.column_stack([np.interp(np.arange(parts[-1] + 1), parts, axis) for axis in ring.T])


def _wound(shape: dict[str, Any]) -> dict[str, Any]:
    """Anticlockwise around a region and clockwise around a hole. The antimeridian may have cut it into several."""
    for rings in [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]:
        for number, ring in enumerate(rings):
            if (signed_area(np.array(ring)) > 0) != (number == 0):
                rings[number] = ring[::-1]
    return shape
