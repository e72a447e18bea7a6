"""Refusing images that a model would answer with nonsense."""

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.inputs import CHANNELS, Bands
from recaffe.errors import DataError, listed, shape_text

FAR_ABOVE_255 = 384
"""Sharpening and resampling overshoot a little."""
OTHER_UNITS = 20
"""No cloud or flare makes most of an image this many times brighter than the top of a model's range."""
SAMPLE_SIDE = 1024
"""A file's units are judged by so much of its middle."""


def check_array(values: np.ndarray, bands: Bands | None) -> None:
    count = bands.count if bands else CHANNELS
    if not values.size or values.ndim < 2 or (values.shape[2:] or (1,)) != (count,):
        order = "with the bands in the file's order" if bands else "in BGR order"
        is_planar = values.ndim == 3 and len(values) == count
        hint = " Its channels seem to come first: use image.transpose(1, 2, 0)." if is_planar else ""
        raise DataError(f"The image is {shape_text(values.shape, '×')}. Give height × width × {count}, {order}.{hint}")
    if values.dtype.kind not in "iuf":
        raise DataError(f"The image holds {values.dtype} values. Give its pixels, as whole numbers or floats.")
    if bands and bands.is_deep:
        _check_deep("The image", values, bands)
    elif values.dtype != np.uint8:
        _check_bytes(values[~np.isnan(values)] if bands else values)


def check_image(image: Raster, bands: Bands | None) -> None:
    count = len(image.data_bands)
    if not bands:
        if count not in (1, CHANNELS):
            raise DataError(
                f"{image.place} has {_named_bands(image)}, and the model takes photographs, in grey or in red, green "
                "and blue. Save only those bands, or train a model on such images."
            )
        return
    if bands.count not in (count, image.band_count) and (count, bands.count) != (CHANNELS, 1):  # Grey, saved as colour.
        raise DataError(
            f"{image.place} has {_named_bands(image)}, and the model takes {bands.count}. "
            "Give it the bands that it was trained on: in one file, or in NAME_0000, NAME_0001 and so on."
        )
    if bands.is_deep:
        rows, columns = (slice(max(side - SAMPLE_SIDE, 0) // 2, (side + SAMPLE_SIDE) // 2) for side in image.size)
        values = image.bands((rows, columns))
        missing = image.missing(values, (rows, columns), [band - 1 for band in bands.picked])
        _check_deep(image.place, values if missing is None else values[~missing], bands)
    elif image.dtype != np.uint8:
        raise DataError(
            f"{image.place} holds {image.dtype} values, and the model was trained on 8-bit images. "
            "Save it with 8 bits, as those were."
        )


def _check_bytes(values: np.ndarray) -> None:
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    if not np.isfinite([low, high]).all():
        raise DataError("The image holds NaN or infinite values. Replace them, as numpy.nan_to_num does.")
    found = f"The image holds {values.dtype} values from {low:g} to {high:g}, and the model takes 0 to 255."
    if low < 0:
        raise DataError(f"{found} Give pixels with no mean taken away, and clip any that overshoot.")
    if high > FAR_ABOVE_255:
        raise DataError(f"{found} Scale them to that range, or give the file's path.")
    if values.dtype.kind == "f" and 0 < high <= 1:
        raise DataError(f"{found} Multiply them by 255.")


def _check_deep(place: object, values: np.ndarray, bands: Bands) -> None:
    """`values` has the file's bands on its last axis."""
    takes = f"and the model takes bands {bands}. Give values in the units of the images that it was trained on."
    if values.dtype == np.uint8:
        raise DataError(f"{place} has 8 bits, {takes}")
    picked = values[..., [band - 1 for band in bands.picked]]
    if not (known := picked[np.isfinite(picked)]).size:
        return
    low, high, reach = known.min(), known.max(), np.abs(bands.ranges).max()
    is_too_faint = known.dtype.kind == "f" and low >= 0 and 0 < high <= 1 and reach > OTHER_UNITS
    if is_too_faint or (low < high and np.mean(known > OTHER_UNITS * reach) > 0.5):
        raise DataError(f"{place} holds values from {low:g} to {high:g}, {takes}")


def _named_bands(image: Raster) -> str:
    names = dict(zip(image.colours, ("red", "green", "blue"), strict=False))
    bands = [names.get(band, f"band {band + 1}") for band in image.data_bands]
    return f"{len(bands)} bands ({listed(bands)})" if bands[1:] else "one band"
