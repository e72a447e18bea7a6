"""Mask files of any encoding, read as regions and the value that each region has."""

import re
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np

from recaffe.data.images import IMAGE_SUFFIXES, WHOLE, ImageFile, Raster, TiffImage, Window, open_image, upright
from recaffe.data.overlays import Colour, described_classes
from recaffe.data.sources.naming import tidy
from recaffe.errors import DataError, FormatError
from recaffe.formats.files import read_bytes

MASK_SUFFIXES = IMAGE_SUFFIXES | {".npy"}

Value = int | str
"""A number, "#rrggbb", "transparent", or an annotation's label. A grey is always its number: 255, not "#ffffff"."""

TRANSPARENT, NODATA = "transparent", "nodata"
BACKGROUND, IGNORE = "_background_", "__ignore__"
"""LabelMe's labels for them, which we use for all annotations."""

BLANK = "none"
PICTURES = ("number", "colour", "palette")
"""The encodings of masks that hold numbers or colours, and not names."""

_DARKEST_COLOUR = 64
_SMALLEST_FAINT_AREA = 25
_HEX_COLOUR = re.compile("#[0-9a-fA-F]{6}")


@dataclass(frozen=True)
class Named:
    """A class, as a file of names or an export declares it."""

    name: str
    number: int | None = None
    colour: Value | None = None


@dataclass(frozen=True)
class Mask:
    regions: np.ndarray
    """H×W positions in `values`."""
    values: list[Value]
    encoding: str
    """One of `PICTURES`, `BLANK`, or the title of a format of annotations."""
    colours: list[Value] | None = None
    """What a palette gives for each of the values."""
    lossy: bool = False
    upright: bool = False
    """Known to fit the image as viewers show it."""
    nodata: Value | None = None
    """The value that the file's tag calls nodata."""
    classes: tuple[str, ...] = ()
    """What the numbers stand for, in one of our own predictions."""

    @property
    def is_annotation(self) -> bool:
        return self.encoding not in PICTURES

    def count(self, where: np.ndarray | None = None) -> np.ndarray:
        """Pixels for each value, over the whole mask or only `where`."""
        return np.bincount(self.regions.ravel() if where is None else self.regions[where], minlength=len(self.values))

    def by_colour(self) -> "Mask":
        return replace(self, values=self.colours, colours=None) if self.colours else self

    def with_nodata_named(self) -> "Mask":
        def named(items: list[Value]) -> list[Value]:
            return [NODATA if value == self.nodata else item for value, item in zip(self.values, items, strict=True)]

        return replace(self, values=named(self.values), colours=self.colours and named(self.colours))

    def cut(self, window: Window) -> "Mask":
        regions, held = _distinct(self.regions[window])
        colours = self.colours and [self.colours[place] for place in held]
        return replace(self, regions=regions, values=[self.values[place] for place in held], colours=colours)

    def as_one_class(self) -> "Mask":
        """For masks that give each object a number or a colour: all objects become 1."""
        values = [value if value in (0, TRANSPARENT, NODATA, self.nodata) else 1 for value in self.values]
        distinct = list(dict.fromkeys(values))
        regions = np.array([distinct.index(value) for value in values], np.uint8)[self.regions]
        return Mask(regions, distinct, "number", upright=self.upright, nodata=self.nodata)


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
    value = tidy(value) if isinstance(value, str) else value
    if isinstance(value, str) and re.fullmatch("0|-?[1-9][0-9]*", value):
        return int(value)
    return colour_value(*rgb_of(value)) if is_colour(value) else value


def named_class(name: str, colour: str | None) -> Named:
    return Named(name.strip(), colour=colour.lower() if colour and is_colour(colour) else None)


def blank_mask(image: Raster) -> Mask:
    return Mask(np.zeros(image.size, np.uint8), [BACKGROUND], BLANK, upright=True)


def read_mask(path: Path) -> Mask:
    return number_mask(_read_array(path), path) if path.suffix.lower() == ".npy" else mask_of(open_image(path))


def mask_of(file: Raster, window: Window = WHOLE) -> Mask:
    """Only a TIFF is read by windows."""
    classes = described_classes(file.description)
    if isinstance(file, TiffImage):
        return replace(_tiff_mask(file, window), classes=classes)
    assert isinstance(file, ImageFile)
    if file.mode == "P" or file.format == "GIF":
        mask = _palette_mask(file)
    else:
        pixels = file.decode(cv2.IMREAD_UNCHANGED)
        mask = number_mask(pixels, file.place) if pixels.ndim == 2 else _colour_mask(pixels, file.place)
    lossy = file.format in ("JPEG", "MPO", "AVIF") or file.content[8:16] == b"WEBPVP8 "
    return replace(mask, lossy=lossy, upright=file.orientation != 1, classes=classes)


def alignments(mask: Mask, image: Raster) -> dict[str, np.ndarray]:
    """The mask's regions over the upright image, for each way it may have been drawn: `upright` or `stored`."""
    ways = {}
    if mask.regions.shape == image.size:
        ways["upright"] = mask.regions
    if mask.regions.shape == image.stored_size and image.orientation != 1 and not (mask.upright and ways):
        turned = upright(mask.regions, image.orientation)
        if not np.array_equal(turned, mask.regions):
            ways["stored"] = turned
    return ways


def number_mask(array: np.ndarray, place: object) -> Mask:
    """NaN is nodata."""
    regions, values = _distinct(np.nan_to_num(array, nan=np.inf) if array.dtype.kind == "f" else array)
    if not (values[np.isfinite(values)] % 1 == 0).all():
        raise DataError(f"{place} holds values that are not whole numbers. Save one class number for each pixel.")
    return Mask(regions, [int(value) if np.isfinite(value) else NODATA for value in values], "number")


def _read_array(path: Path) -> np.ndarray:
    content = BytesIO(read_bytes(path))
    try:
        array = np.lib.format.read_array(content, allow_pickle=False)
    except Exception:  # NumPy has no error type for it.
        raise FormatError(f"{path} is damaged, or holds no plain array. Save the mask again.") from None
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
        raise DataError(f"{path} holds {array.dtype} of shape {array.shape}. Save one class number for each pixel.")
    return array


def _tiff_mask(file: TiffImage, window: Window) -> Mask:
    """By the stored numbers, however a viewer would show them."""
    numbers = file.numbers(window)
    numbers = numbers * np.uint8(255) if numbers.dtype == bool else numbers
    if file.is_planar_array and _are_slices(numbers):
        raise DataError(
            f"{file.place} holds {numbers.shape[2]} planes of labels, which were saved as the colours of one picture. "
            'If they are slices, save the mask and its image with `photometric="minisblack"`, which gives each a page.'
        )
    if numbers.shape[2] == 1:
        mask = number_mask(numbers[..., 0], file.place)
    elif len(file.data_bands) in (1, 3) and numbers.dtype in (np.uint8, np.uint16):
        order = [*np.broadcast_to(file.data_bands[::-1], 3), *([] if file.alpha is None else [file.alpha])]
        mask = _colour_mask(np.take(numbers, order, axis=2), file.place)
    else:
        raise DataError(f"{file.place} has {numbers.shape[2]} bands. Save a mask as one class number for each pixel.")
    if file.palette is not None:
        colours = [colour_value(*file.palette[int(value)].tolist()) for value in mask.values]
        mask = replace(mask, encoding="palette", colours=colours)
    tagged = (value for value in mask.values if isinstance(value, int) and file.is_nodata(np.array(float(value))))
    return replace(mask, lossy=file.is_lossy, nodata=next(tagged, None) if file.nodata is not None else None)


def _are_slices(planes: np.ndarray) -> bool:
    """As colours, they would be mixtures that are all but black, or be painted where they are transparent."""
    if (planes[..., :3] == planes[..., :1]).all():
        return False
    if planes.max() < _DARKEST_COLOUR:
        return bool((np.count_nonzero(planes, axis=2) > 1).any())
    hidden = planes[planes[..., 3] == 0] if planes[..., 3:].any() else planes[:0]
    return bool((hidden != hidden[:1]).any())


def _palette_mask(file: ImageFile) -> Mask:
    picture = file.picture()
    regions, used = _distinct(upright(np.asarray(picture), file.orientation))
    swatch = picture.crop((0, 0, len(used), 1))
    swatch.frombytes(used.tobytes())
    entries = np.asarray(swatch.convert("RGBA"))[0].tolist()
    colours = [colour_value(red, green, blue) if alpha else TRANSPARENT for red, green, blue, alpha in entries]
    return Mask(regions, used.tolist(), "palette", colours)


def _colour_mask(pixels: np.ndarray, place: object) -> Mask:
    blue, green, red, *alpha = cv2.split(pixels)
    is_grey = np.array_equal(blue, green) and np.array_equal(green, red)
    # Some writers leave alpha at zero under a drawing, which then is all that counts.
    has_holes = bool(alpha) and not alpha[0].all() and (alpha[0].any() or (pixels == pixels[0, 0]).all())
    if is_grey and not has_holes:
        return replace(number_mask(red, place), encoding="colour")
    if pixels.dtype == np.uint16:
        blue, green, red = (channel // 256 for channel in (blue, green, red))
    codes = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32)
    if has_holes:
        codes[_is_clear(codes, alpha[0])] = -1
    regions, found = _distinct(codes)
    values = [TRANSPARENT if code < 0 else colour_value(*code.to_bytes(3)) for code in found.tolist()]
    return Mask(regions, values, "colour")


def _is_clear(codes: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Soft edges end halfway to the opacity of the layer, or of a colour that was painted more faintly than that."""
    is_clear = alpha <= alpha.max() // 2
    is_even = (alpha[1:, 1:] == alpha[:-1, 1:]) & (alpha[1:, 1:] == alpha[1:, :-1])
    faint, areas = np.unique(codes[1:, 1:][is_even & (is_clear & (alpha > 0))[1:, 1:]], return_counts=True)
    for code in faint[areas >= _SMALLEST_FAINT_AREA]:
        is_own = codes == code
        is_clear[is_own] = alpha[is_own] <= alpha[is_own].max() // 2
    return is_clear


def _distinct(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's position among the sorted distinct values, and those. Only runs are sorted, as masks have few."""
    flat = array.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    values, runs = np.unique(flat[starts], return_inverse=True)
    regions = np.repeat(runs.astype(np.min_scalar_type(len(values))), np.diff(starts, append=flat.size))
    return regions.reshape(array.shape), values
