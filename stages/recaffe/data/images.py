"""Finding and reading image files: upright, BGR, 0 to 255, and whole or not at all."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from recaffe import process
from recaffe.errors import DataError, FormatError
from recaffe.formats.datum import decoded, to_255
from recaffe.formats.files import PathLike, read_bytes

MAX_PIXELS = 500_000_000

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
_STRAY_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")


@dataclass(frozen=True)
class ImageFile:
    """An image file's bytes and what its header says. `orientation` is EXIF's, where 1 is upright."""

    place: PathLike
    content: bytes
    format: str
    mode: str
    orientation: int
    stored_size: tuple[int, int]
    """Height and width, before the orientation is applied."""

    @classmethod
    def read(cls, path: PathLike) -> "ImageFile":
        return cls.from_bytes(read_bytes(path), path)

    @classmethod
    def from_bytes(cls, content: bytes, place: PathLike) -> "ImageFile":
        if process.is_ours():  # Pillow's own limit is below what aerial surveys bring.
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        try:
            header = Image.open(BytesIO(content))
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise _too_large(place, min(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)) from None
        except (OSError, ValueError):
            found = f"begins with {content[:24]!r}" if content else "is empty"
            raise FormatError(f"{place} is not a readable image: it {found}. Replace or remove it.") from None
        if header.width * header.height > MAX_PIXELS:
            raise _too_large(place, MAX_PIXELS)
        return cls(place, content, header.format or "", header.mode, _orientation(header), header.size[::-1])

    @property
    def size(self) -> tuple[int, int]:
        """Height and width, upright."""
        return self.stored_size[::-1] if self.orientation > 4 else self.stored_size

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
        """H×W×3 BGR, or H×W if `gray`. uint8, or float32 from 0 to 255 for a deeper source."""
        is_deep_grey = self.mode.startswith(("I", "F"))  # OpenCV cannot decode all of these to colour.
        image = self.decode(cv2.IMREAD_GRAYSCALE if gray or is_deep_grey else cv2.IMREAD_COLOR)
        if is_deep_grey and not gray:
            image = np.broadcast_to(image[..., None], (*image.shape, 3))
        if image.dtype.kind in "iu":
            return to_255(image)
        if not 0 <= image.min() <= image.max() <= 1:
            raise DataError(
                f"{self.place} holds floats from {image.min():g} to {image.max():g}. "
                "Scale all your images alike to between 0 and 1, or save them with 16 bits."
            )
        return np.multiply(image, 255, dtype=np.float32, order="C")

    def is_plain(self, gray: bool = False) -> bool:
        """Whether a PNG or JPEG of 8 bits, decoded as stored, gives `pixels(gray)`."""
        has_colour_key = self.format == "PNG" and b"tRNS" in self.content[: self.content.find(b"IDAT")]
        return self.mode == ("L" if gray else "RGB") and self.orientation == 1 and not has_colour_key

    def _damaged(self) -> FormatError:
        return FormatError(f"{self.place} is a damaged or incomplete {self.format} file. Replace or remove it.")


def read_image(path: PathLike) -> np.ndarray:
    """H×W×3 BGR with EXIF rotation applied: uint8, or float32 from 0 to 255 for a source deeper than 8 bits."""
    return ImageFile.read(path).pixels()


def encode_image(image: np.ndarray, suffix: str = ".png") -> bytes:
    try:
        is_encoded, content = cv2.imencode(suffix, image)
    except cv2.error:
        is_encoded = False
    if not is_encoded:
        raise DataError(f"a {suffix} file cannot hold an image of shape {image.shape}. Choose another format or size.")
    return content.tobytes()


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an EXIF orientation."""
    if orientation == 1:
        return stored
    turned = stored.swapaxes(0, 1) if orientation > 4 else stored
    flipped_axes = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}[orientation]
    return np.ascontiguousarray(np.flip(turned, flipped_axes))


def find_images(folder: PathLike, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The images at any depth below `folder`, sorted. Hidden files and what archivers leave behind are passed over."""

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: {error.strerror}. Give a folder that can be read.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if "dvc.yaml" in files and Path(parent) != Path(folder):  # A workspace, with pictures of our own making.
            folders.clear()
            continue
        here = Path(parent).resolve()
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", *_STRAY_FOLDERS)) and not here.is_relative_to(Path(parent, name).resolve())
        ]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    return sorted((path for path in found if path.suffix.lower() in suffixes), key=Path.as_posix)


def _too_large(place: PathLike, limit: int) -> DataError:
    other = ", or raise PIL.Image.MAX_IMAGE_PIXELS" if limit < MAX_PIXELS else ""
    return DataError(f"{place} has more than {limit:,} pixels, which is the limit. Cut it into tiles{other}.")


def _orientation(header: Image.Image) -> int:
    """A TIFF counts as upright, because both OpenCV and Pillow turn it as they decode."""
    if "exif" not in header.info:
        return 1
    try:
        orientation = header.getexif().get(ExifTags.Base.Orientation, 1)
    except (OSError, SyntaxError, ValueError):  # Viewers show a file with broken EXIF as it is stored.
        return 1
    return int(orientation) if orientation in range(1, 9) else 1
