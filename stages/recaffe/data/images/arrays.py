"""Images that are in memory already: NumPy's arrays and Pillow's images."""

import numpy as np
from PIL import Image, ImageOps

from recaffe.data.images.rasters import WHOLE, Raster, Window
from recaffe.errors import FormatError

_CONVERSIONS = {"1": "L", "La": "LA", "RGBa": "RGBA", "P": "RGBA"}
"""Any other mode becomes RGB. Pillow warns if a palette with transparency does."""


class ArrayImage(Raster):
    place, format = "The image", "array"

    def __init__(self, values: np.ndarray) -> None:
        """H×W×bands, or H×W for one band."""
        self._values = np.atleast_3d(values)
        self.size, self.band_count = self._values.shape[:2], self._values.shape[2]

    @classmethod
    def from_pillow(cls, picture: Image.Image) -> "ArrayImage":
        """Upright, and otherwise as its file would be read."""
        try:
            turned = ImageOps.exif_transpose(picture)
        except (OSError, SyntaxError, ValueError):
            raise FormatError(
                "Pillow cannot load the image: its file is damaged or closed. Open a whole one."
            ) from None
        if turned.mode not in ("F", "I", "L", "LA", "RGB", "RGBA") and not turned.mode.startswith("I;"):
            turned = turned.convert(_CONVERSIONS.get(turned.mode, "RGB"))
        image = cls(np.asarray(turned))
        image.alpha = image.band_count - 1 if turned.mode.endswith("A") else None
        image.colours = (0, 1, 2) if image.band_count > 2 else ()
        return image

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype

    def bands(self, window: Window = WHOLE) -> np.ndarray:
        return self._values[window]
