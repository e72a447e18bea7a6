"""PNG, JPEG and the other formats of photographs. Pillow reads their headers, and OpenCV their pixels."""

from functools import cached_property
from io import BytesIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from recaffe import process
from recaffe.data.images.rasters import MAX_PIXELS, WHOLE, Raster, Window, too_large, upright
from recaffe.errors import DataError, FormatError
from recaffe.formats.datum import decoded
from recaffe.formats.files import PathLike, read_bytes

_PNG_BITS_AT = 24
_JPEG_2000_SIGNATURES = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")


class ImageFile(Raster):
    def __init__(self, content: bytes, place: PathLike) -> None:
        if process.is_ours():  # Pillow's own limit is below what aerial surveys bring.
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        try:
            header = Image.open(BytesIO(content))
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise too_large(place, min(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)) from None
        except (OSError, ValueError):
            if content.startswith(_JPEG_2000_SIGNATURES):
                raise FormatError(
                    f"{place} is JPEG 2000 with more than 4 bands, or is damaged. "
                    "Convert it to TIFF, as with `gdal_translate`."
                ) from None
            found = f"begins with {content[:24]!r}" if content else "is empty"
            raise FormatError(f"{place} is not a readable image: it {found}. Replace or remove it.") from None
        if header.width * header.height > MAX_PIXELS:
            raise too_large(place)
        self.place, self.content, self.format, self.mode = place, content, header.format or "", header.mode
        self.orientation, self.description = _orientation(header), str(header.info.get("Description", ""))
        self.size = header.size if self.orientation > 4 else header.size[::-1]
        self.band_count = {"LA": 2, "RGBA": 4}.get(self.mode, 1 if self.mode[0] in "1FIL" else 3)
        self.alpha = self.band_count - 1 if self.band_count in (2, 4) else None
        self.colours = (0, 1, 2) if self.band_count > 2 else ()

    @classmethod
    def read(cls, path: PathLike) -> "ImageFile":
        return cls(read_bytes(path), path)

    @cached_property
    def dtype(self) -> np.dtype:
        """Pillow calls colour of any depth RGB."""
        if self.format == "PNG":
            return np.dtype(np.uint16 if self.content[_PNG_BITS_AT] == 16 else np.uint8)
        return self.decode().dtype if self.format in ("AVIF", "JPEG2000", "PPM") else np.dtype(np.uint8)

    def bands(self, window: Window = WHOLE) -> np.ndarray:
        return self._bands[window]

    @cached_property
    def _bands(self) -> np.ndarray:
        """Kept, as the windows of one image are read one after another."""
        if self.band_count == 1:
            return self.decode(cv2.IMREAD_GRAYSCALE)[..., None]
        if self.alpha is None:
            return self.decode()[..., ::-1]
        return self.decode(cv2.IMREAD_UNCHANGED)[..., [2, 1, 0, 3] if self.colours else [0, 3]]

    def decode(self, mode: int = cv2.IMREAD_COLOR) -> np.ndarray:
        """The upright pixels at their own depth, in one of OpenCV's modes."""
        image = decoded(self.content, mode | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None:
            raise self._damaged()
        return upright(image, self.orientation)

    def picture(self) -> Image.Image:
        """As stored, by Pillow, which keeps a palette's indices."""
        try:
            picture = Image.open(BytesIO(self.content))
            picture.load()
        except (OSError, SyntaxError, ValueError):
            raise self._damaged() from None
        return picture

    def pixels(self, gray: bool = False) -> np.ndarray:
        if self.mode.startswith(("I", "F")):  # OpenCV cannot decode all of these to colour.
            return super().pixels(gray)
        return self.to_255(self.decode(cv2.IMREAD_GRAYSCALE if gray else cv2.IMREAD_COLOR))

    def is_plain(self, gray: bool = False) -> bool:
        has_colour_key = self.format == "PNG" and b"tRNS" in self.content[: self.content.find(b"IDAT")]
        return self.mode == ("L" if gray else "RGB") and self.orientation == 1 and not has_colour_key

    def _damaged(self) -> FormatError:
        return FormatError(f"{self.place} is a damaged or incomplete {self.format} file. Replace or remove it.")


def encode_image(image: np.ndarray, suffix: str = ".png") -> bytes:
    try:
        is_encoded, content = cv2.imencode(suffix, image)
    except cv2.error:
        is_encoded = False
    if not is_encoded:
        raise DataError(f"a {suffix} file cannot hold an image of shape {image.shape}. Choose another format or size.")
    return content.tobytes()


def _orientation(header: Image.Image) -> int:
    if "exif" not in header.info:
        return 1
    try:
        orientation = header.getexif().get(ExifTags.Base.Orientation, 1)
    except (OSError, SyntaxError, ValueError):  # Viewers show a file with broken EXIF as it is stored.
        return 1
    return int(orientation) if orientation in range(1, 9) else 1
