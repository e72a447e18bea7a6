"""Mask files of any encoding, read as regions and the value that each region has."""

import re
from dataclasses import dataclass, replace
from functools import reduce
from io import BytesIO
from operator import getitem
from pathlib import Path

import cv2
import numpy as np

from recaffe.data.images import IMAGE_SUFFIXES, ImageFile, upright
from recaffe.data.overlays import Colour
from recaffe.errors import DataError, FormatError
from recaffe.formats.files import read_bytes

MASK_SUFFIXES = IMAGE_SUFFIXES | {".npy"}

Value = int | str
"""A number, "#rrggbb", "transparent", or an annotation's label. A grey is always its number: 255, not "#ffffff"."""

TRANSPARENT = "transparent"
ANNOTATIONS = ("LabelMe", "COCO")

_HEX_COLOUR = re.compile("#[0-9a-fA-F]{6}")


@dataclass(frozen=True)
class Mask:
    regions: np.ndarray
    """H×W positions in `values`."""
    values: list[Value]
    encoding: str
    """number, colour, palette, LabelMe or COCO."""
    colours: list[Value] | None = None
    """What a palette gives for each of the values."""
    lossy: bool = False
    upright: bool = False
    """Known to fit the image as viewers show it."""

    @property
    def is_annotation(self) -> bool:
        return self.encoding in ANNOTATIONS

    def count(self, where: np.ndarray | None = None) -> np.ndarray:
        """Pixels for each value, over the whole mask or only `where`."""
        return np.bincount(self.regions.ravel() if where is None else self.regions[where], minlength=len(self.values))

    def by_colour(self) -> "Mask":
        return replace(self, values=self.colours, colours=None) if self.colours else self


def colour_value(red: int, green: int, blue: int) -> Value:
    return red if red == green == blue else f"#{red:02x}{green:02x}{blue:02x}"


def is_colour(value: Value) -> bool:
    return isinstance(value, str) and bool(_HEX_COLOUR.fullmatch(value))


def rgb_of(value: Value) -> Colour:
    """Black for what has no colour."""
    if isinstance(value, int):
        return value, value, value
    red, green, blue = bytes.fromhex(value[1:]) if is_colour(value) else (0, 0, 0)
    return red, green, blue


def canonical(value: Value) -> Value:
    """One spelling for a value as a user types it."""
    value = value.strip() if isinstance(value, str) else value
    if isinstance(value, str) and re.fullmatch("0|-?[1-9][0-9]*", value):
        return int(value)
    return colour_value(*rgb_of(value)) if is_colour(value) else value


def read_mask(path: Path) -> Mask:
    if path.suffix.lower() in (".npy", ".mat"):
        return _numbers(_read_array(path), path)
    file = ImageFile.read(path)
    if file.mode == "P" or file.format == "GIF":
        mask = _palette_mask(file)
    else:
        pixels = file.decode(cv2.IMREAD_UNCHANGED)
        mask = _numbers(pixels, path) if pixels.ndim == 2 else _colour_mask(pixels, path)
    lossy = file.format in ("JPEG", "MPO", "AVIF") or file.content[8:16] == b"WEBPVP8 "
    return replace(mask, lossy=lossy, upright=file.orientation != 1)


def alignments(mask: Mask, image: ImageFile) -> dict[str, np.ndarray]:
    """The mask's regions over the upright image, for each way it may have been drawn: `upright` or `stored`."""
    ways = {}
    if mask.regions.shape == image.size:
        ways["upright"] = mask.regions
    if mask.regions.shape == image.stored_size and image.orientation != 1 and not (mask.upright and ways):
        turned = upright(mask.regions, image.orientation)
        if not np.array_equal(turned, mask.regions):
            ways["stored"] = turned
    return ways


def read_matrix(path: Path, *keys: str) -> np.ndarray:
    """The array in a NumPy file; or one in a MATLAB file, by its variable and then its fields."""
    content = BytesIO(read_bytes(path))
    try:
        if path.suffix.lower() == ".npy":
            return np.lib.format.read_array(content, allow_pickle=False)
        from scipy.io import loadmat

        return np.asarray(reduce(getitem, keys, loadmat(content, simplify_cells=True)))
    except Exception as error:  # Neither reader has an error type of its own.
        wanted = "mask" if path.suffix.lower() == ".npy" else ".".join(keys)
        raise FormatError(f"{path} is damaged, or holds no {wanted} ({error!r}). Get the file again.") from None


def _read_array(path: Path) -> np.ndarray:
    """NumPy's format, or SBD's."""
    array = read_matrix(path, "GTcls", "Segmentation")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
        raise DataError(f"{path} holds {array.dtype} of shape {array.shape}. Save one class number for each pixel.")
    return array


def _numbers(array: np.ndarray, path: Path) -> Mask:
    regions, values = _distinct(array)
    if not (np.isfinite(values) & (values % 1 == 0)).all():
        raise DataError(f"{path} holds values that are not whole numbers. Save one class number for each pixel.")
    return Mask(regions, [int(value) for value in values], "number")


def _palette_mask(file: ImageFile) -> Mask:
    picture = file.picture()
    regions, used = _distinct(upright(np.asarray(picture), file.orientation))
    swatch = picture.crop((0, 0, len(used), 1))
    swatch.frombytes(used.tobytes())
    entries = np.asarray(swatch.convert("RGBA"))[0].tolist()
    colours = [colour_value(red, green, blue) if alpha else TRANSPARENT for red, green, blue, alpha in entries]
    return Mask(regions, used.tolist(), "palette", colours)


def _colour_mask(pixels: np.ndarray, path: Path) -> Mask:
    blue, green, red, *alpha = cv2.split(pixels)
    is_grey = np.array_equal(blue, green) and np.array_equal(green, red)
    # Some writers leave alpha at zero under a drawing, which then is all that counts.
    has_holes = bool(alpha) and not alpha[0].all() and (alpha[0].any() or (pixels == pixels[0, 0]).all())
    if is_grey and not has_holes:
        return replace(_numbers(red, path), encoding="colour")
    if pixels.dtype == np.uint16:
        blue, green, red = (np.right_shift(channel, 8) for channel in (blue, green, red))
    codes = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32)
    if has_holes:  # Soft edges end halfway to the layer's own opacity, which may be low.
        codes[alpha[0] <= alpha[0].max() // 2] = -1
    regions, found = _distinct(codes)
    values = [TRANSPARENT if code < 0 else colour_value(*code.to_bytes(3)) for code in found.tolist()]
    return Mask(regions, values, "colour")


def _distinct(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's position among the sorted distinct values, and those. Only runs are sorted, as masks have few."""
    flat = array.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    values, runs = np.unique(flat[starts], return_inverse=True)
    regions = np.repeat(runs.astype(np.min_scalar_type(len(values))), np.diff(starts, append=flat.size))
    return regions.reshape(array.shape), values
