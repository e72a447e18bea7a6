"""What every kind of image offers: its bands as the file holds them, and itself as a photograph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from recaffe.errors import DataError
from recaffe.formats.datum import to_255
from recaffe.formats.files import PathLike

MAX_PIXELS = 500_000_000
"""That are decoded at once."""

Window = tuple[slice, slice]
"""Rows and columns of the upright image."""
WHOLE = (slice(None), slice(None))


class Raster(ABC):
    """One image, of which only the header has been read."""

    place: PathLike
    format: str
    size: tuple[int, int]
    """Height and width, upright."""
    band_count: int
    """With alpha."""
    alpha: int | None = None
    """The index of the band that the file calls alpha."""
    colours: tuple[int, ...] = ()
    """The indices of red, green and blue, if the file names them."""
    band_names: tuple[str, ...] = ()
    """What the file calls its bands, with "" for one that it does not name."""
    description = ""
    orientation = 1
    """EXIF's, where 1 is upright. A TIFF counts as upright, since every program turns it as it reads it."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype: ...

    @abstractmethod
    def bands(self, window: Window = WHOLE) -> np.ndarray:
        """H×W×`band_count`, in the file's order and units."""

    def missing(self, bands: np.ndarray, window: Window = WHOLE, used: Sequence[int] = ()) -> np.ndarray | None:
        """H×W: where the file says that it has no data, given its `bands` there. An alpha that is `used` is data."""
        return np.isnan(bands).all(axis=2) if bands.dtype.kind == "f" else None

    def is_nodata(self, values: np.ndarray, band: int = 0) -> np.ndarray:
        """Which of these values of one band the file's tag calls so."""
        return np.zeros(values.shape, bool)

    @property
    def data_bands(self) -> list[int]:
        return [band for band in range(self.band_count) if band != self.alpha]

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation > 4 else self.size

    def pixels(self, gray: bool = False) -> np.ndarray:
        """H×W×3 BGR, or H×W if `gray`. uint8, or float32 from 0 to 255 for a deeper source."""
        image = self.as_photograph(self.bands())
        if not gray:
            return image
        return image[..., 0].copy() if len(self.data_bands) == 1 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    def as_photograph(self, bands: np.ndarray) -> np.ndarray:
        shown = self.colours or self.data_bands
        if len(shown) not in (1, 3):
            raise DataError(f"{self.place} has {len(shown)} bands, where a grey or colour photograph is needed.")
        return self.to_255(np.take(bands, np.broadcast_to(shown[::-1], 3), axis=2))

    def to_255(self, values: np.ndarray) -> np.ndarray:
        """The whole range of whole numbers, or floats from 0 to 1."""
        if values.dtype.kind in "iu":
            return to_255(values)
        if not 0 <= values.min() <= values.max() <= 1:
            found = "NaN" if np.isnan(values).any() else f"floats from {values.min():g} to {values.max():g}"
            raise DataError(
                f"{self.place} holds {found}, where a photograph is needed. "
                "Scale all your images alike to between 0 and 1, or save them with 8 or 16 bits."
            )
        return np.multiply(values, 255, dtype=np.float32, order="C")

    def is_plain(self, gray: bool = False) -> bool:
        """Whether the file is a PNG or JPEG of 8 bits that, decoded as stored, gives `pixels(gray)`."""
        return False


class Joined(Raster):
    """Several files or pages as the bands of one image. Their alphas are left out."""

    def __init__(self, parts: Sequence[Raster]) -> None:
        self.parts, first = parts, parts[0]
        if other := next((part for part in parts if part.size != first.size), None):
            raise DataError(f"{first.place} and {other.place} are bands of one image. Give them one size.")
        self.place, self.format, self.size = first.place, first.format, first.size
        self.band_count = sum(len(part.data_bands) for part in parts)

    @property
    def dtype(self) -> np.dtype:
        return reduce(np.promote_types, (part.dtype for part in self.parts))

    def bands(self, window: Window = WHOLE) -> np.ndarray:
        return np.concatenate([part.bands(window)[..., part.data_bands] for part in self.parts], axis=2)

    def missing(self, bands: np.ndarray, window: Window = WHOLE, used: Sequence[int] = ()) -> np.ndarray | None:
        """Where no part has data."""
        ends, signs = np.cumsum([len(part.data_bands) for part in self.parts]), []
        for part, own in zip(self.parts, np.split(bands, ends[:-1], axis=2), strict=True):
            sign = part.missing(
                own.astype(part.dtype, copy=False) if part.alpha is None else part.bands(window), window
            )
            if sign is None:
                return None
            signs.append(sign)
        return np.logical_and.reduce(signs)

    def is_nodata(self, values: np.ndarray, band: int = 0) -> np.ndarray:
        return [part for part in self.parts for _ in part.data_bands][band].is_nodata(values)


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an EXIF orientation."""
    if orientation == 1:
        return stored
    turned = stored.swapaxes(0, 1) if orientation > 4 else stored
    flipped_axes = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}[orientation]
    return np.ascontiguousarray(np.flip(turned, flipped_axes))


def too_large(place: PathLike, limit: int = MAX_PIXELS) -> DataError:
    other = ", or raise PIL.Image.MAX_IMAGE_PIXELS" if limit < MAX_PIXELS else ""
    return DataError(f"{place} has more than {limit:,} pixels, which is the limit. Save it as a tiled TIFF{other}.")
