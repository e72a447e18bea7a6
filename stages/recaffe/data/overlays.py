"""Pictures of labels. Palettes and results are RGB; input images are BGR, as everywhere else."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from recaffe.formats.files import PathLike, output_file

Colour = tuple[int, int, int]
Palette = Sequence[Sequence[int]]

IGNORED_COLOUR = (224, 224, 192)
"""As in PASCAL VOC. Any label beyond the palette gets it."""

_MAKER = "recaffe"
_GAP = 6
_LINE_HEIGHT = 18
_MOST_LEGEND_ENTRIES = 60


def voc_colour(index: int) -> Colour:
    """PASCAL VOC's palette: the index's bits are dealt to red, green and blue, from their top bits down."""
    red, green, blue = (sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(8)) for channel in range(3))
    return red, green, blue


def colourise(label: np.ndarray, palette: Palette) -> np.ndarray:
    """H×W labels as H×W×3 RGB."""
    table = np.full((2**16, 3), IGNORED_COLOUR, np.uint8)
    table[: len(palette)] = palette
    return table[label]


def to_rgb(bgr_image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.convertScaleAbs(bgr_image), cv2.COLOR_BGR2RGB)


def overlay(bgr_image: np.ndarray, label: np.ndarray, palette: Palette, opacity: float = 0.5) -> np.ndarray:
    """The image under its labels' colours, as H×W×3 RGB. It turns grey, so that hues match the legend."""
    picture = cv2.cvtColor(cv2.cvtColor(cv2.convertScaleAbs(bgr_image), cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(picture, 1 - opacity, colourise(label, palette), opacity, 0, dst=picture)


def thumbnail(picture: np.ndarray, side: int = 256) -> np.ndarray:
    """The picture with `side` pixels along its longer side."""
    scale = side / max(picture.shape[:2])
    size = [max(1, round(length * scale)) for length in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST)


def contact_sheet(
    rows: Sequence[Sequence[tuple[str, np.ndarray]]], classes: Sequence[str], palette: Palette, side: int = 256
) -> np.ndarray:
    """Rows of (caption, RGB picture) above a legend, as one RGB array. Each picture is fitted to `side` pixels."""
    font = ImageFont.load_default(13)
    width = _GAP + max((len(row) for row in rows), default=1) * (side + _GAP)
    bands = [_picture_band(row, width, side, font) for row in rows]
    return np.vstack([*bands, _legend(classes, palette, width, font)])


def write_picture(path: PathLike, rgb: np.ndarray) -> None:
    _save_marked(path, Image.fromarray(rgb), compress_level=1, quality=90)


def write_label_png(path: PathLike, label: np.ndarray, palette: Palette) -> None:
    """Pixel values are class indices: a palette PNG, or 16-bit grey above 255 classes."""
    if len(palette) > 255:
        picture = Image.fromarray(label.astype(np.uint16, copy=False))
    else:
        picture = Image.fromarray(label.astype(np.uint8, copy=False))
        picture.putpalette(colourise(np.arange(256), palette).tobytes())
    _save_marked(path, picture, format="PNG", compress_level=3)


def made_by_recaffe(path: PathLike) -> bool:
    """Whether the file has the mark that `write_picture` and `write_label_png` leave."""
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == _MAKER or picture.info.get("comment") == _MAKER.encode()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _save_marked(path: PathLike, picture: Image.Image, **options: Any) -> None:
    """PNG heeds `pnginfo`, and JPEG `comment`."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", _MAKER)
    with output_file(path) as partial:
        picture.save(partial, pnginfo=text, comment=_MAKER, **options)


Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def _picture_band(row: Sequence[tuple[str, np.ndarray]], width: int, side: int, font: Font) -> np.ndarray:
    pictures = [Image.fromarray(thumbnail(picture, side)) for _, picture in row]
    band = Image.new("RGB", (width, _GAP + _LINE_HEIGHT + max(picture.height for picture in pictures)), "white")
    for column, ((caption, _), picture) in enumerate(zip(row, pictures, strict=True)):
        left = _GAP + column * (side + _GAP)
        ImageDraw.Draw(band).text((left, _GAP), _fitted(caption, side, font), "black", font)
        band.paste(picture, (left, _GAP + _LINE_HEIGHT))
    return np.asarray(band)


def _legend(classes: Sequence[str], palette: Palette, width: int, font: Font) -> np.ndarray:
    entries = [*zip(classes[:_MOST_LEGEND_ENTRIES], palette, strict=False), ("(ignored)", IGNORED_COLOUR)]
    band = Image.new("RGB", (width, 2 * _GAP + len(entries) * _LINE_HEIGHT), "white")
    draw = ImageDraw.Draw(band)
    left, top = _GAP, _GAP
    for name, colour in entries:
        text = _fitted(name, width - 3 * _LINE_HEIGHT, font)
        length = round(font.getlength(text)) + 2 * _LINE_HEIGHT
        if left + length > width and left > _GAP:
            left, top = _GAP, top + _LINE_HEIGHT
        draw.rectangle((left, top + 2, left + 12, top + 14), tuple(colour), "black")
        draw.text((left + _LINE_HEIGHT, top), text, "black", font)
        left += length
    return np.asarray(band)[: top + _LINE_HEIGHT + _GAP]


def _fitted(text: str, width: int, font: Font) -> str:
    """One line that fits `width`, cut from the start, since the end of a path says most."""
    text = " ".join(text.split())[-200:]
    while font.getlength(text) > width and len(text) > 4:
        text = "..." + text[4:]
    return text
