"""From an image to the channels that conversion stores and a net sees."""

from functools import partial

import numpy as np

from recaffe.data.images import WHOLE, ImageFile, Raster, Window
from recaffe.data.inputs import Bands
from recaffe.errors import DataError

_BYTE = [0, 255]


def read_channels(image: Raster, bands: Bands | None, window: Window = WHOLE) -> tuple[np.ndarray, np.ndarray | None]:
    """H×W×C from 0 to 255, as uint8 or float32; and the pixels that have no data, which are 0."""
    if bands is None and isinstance(image, ImageFile) and window == WHOLE:
        return image.pixels(), None
    values = image.bands(window)
    missing = image.missing(values, window, [band - 1 for band in bands.picked] if bands else ())
    if missing is not None and not missing.any():
        missing = None
    if bands is None:
        return image.as_photograph(values if missing is None else np.where(missing[..., None], 0, values)), missing
    values = _fitted(image, values, bands)
    if values.dtype == np.uint8 and all(span == _BYTE for span in bands.ranges):
        channels = np.take(values, [bands.picked[place] - 1 for place in bands.order], axis=2)
    else:
        with np.errstate(over="ignore"):  # Nodata is often the lowest float.
            channels = bands.channels(values, partial(np.array, dtype=np.float32)).astype(np.float32, order="C")
        np.nan_to_num(channels, copy=False)
    if missing is not None:
        channels[missing] = 0
    return channels, missing


def _fitted(image: Raster, values: np.ndarray, bands: Bands) -> np.ndarray:
    """With the description's number of bands. Grey serves as colour, and colour that is grey as grey."""
    count = len(image.data_bands)
    if bands.count in (count, image.band_count):
        return values
    if (count, bands.count) == (1, 3) or (
        (count, bands.count) == (3, 1) and (values[..., :3] == values[..., :1]).all()
    ):
        return np.broadcast_to(values[..., :1], (*values.shape[:2], bands.count))
    raise DataError(
        f"{image.place} has {count} band{'s' * (count > 1)}, and the dataset's other images have {bands.count}. "
        "Give all images the same bands."
    )
