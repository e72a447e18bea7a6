"""Pictures of labels. Palettes and results are RGB; input images start with blue, as everywhere else."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from recaffe.formats.files import PathLike, output_file

Colour = tuple[int, int, int]
Palette = Sequence[Sequence[int]]

IGNORED_COLOUR = (224, 224, 192)
"""As in PASCAL VOC. Any label beyond the palette gets it."""

_MAKER = "recaffe"
_CLASSES = "recaffe classes: "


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
    """H×W×C from 0 to 255, of any type, as H×W×3 uint8.

    Channels after the third are left out. One is grey, and two are red and green, with their mean as blue.
    """
    channels = cv2.convertScaleAbs(np.atleast_3d(bgr_image)[..., :3])
    if channels.ndim == 2:
        return cv2.cvtColor(channels, cv2.COLOR_GRAY2RGB)
    if channels.shape[2] == 2:
        red, green = cv2.split(channels)
        return cv2.merge([red, green, cv2.addWeighted(red, 0.5, green, 0.5, 0)])
    return cv2.cvtColor(channels, cv2.COLOR_BGR2RGB, dst=channels)


def overlay(bgr_image: np.ndarray, label: np.ndarray, palette: Palette, opacity: float = 0.5) -> np.ndarray:
    """The image under its labels' colours, as H×W×3 RGB. It turns grey, so that hues match the legend."""
    picture = cv2.cvtColor(cv2.cvtColor(to_rgb(bgr_image), cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(picture, 1 - opacity, colourise(label, palette), opacity, 0, dst=picture)


def thumbnail(picture: np.ndarray, side: int = 256) -> np.ndarray:
    """The picture with `side` pixels along its longer side."""
    scale = side / max(picture.shape[:2])
    size = [max(1, round(length * scale)) for length in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST)


def write_picture(path: PathLike, rgb: np.ndarray) -> None:
    _save_marked(path, Image.fromarray(rgb), compress_level=1, quality=90)


def write_label_png(path: PathLike, label: np.ndarray, palette: Palette, classes: Sequence[str] = ()) -> None:
    """Pixel values are class indices: a palette PNG, or 16-bit grey above 255 classes."""
    if len(palette) > 255:
        picture = Image.fromarray(label.astype(np.uint16, copy=False))
    else:
        picture = Image.fromarray(label.astype(np.uint8, copy=False))
        picture.putpalette(colourise(np.arange(256), palette).tobytes())
    _save_marked(path, picture, describing(classes), format="PNG", compress_level=3)


def describing(classes: Sequence[str]) -> str:
    """What a file of class indices says of them. They need not be the values of the dataset's own masks."""
    return _CLASSES + json.dumps(list(classes)) if classes else ""


def described_classes(description: str) -> tuple[str, ...]:
    with suppress(ValueError, TypeError):
        if description.startswith(_CLASSES):
            return tuple(map(str, json.loads(description.removeprefix(_CLASSES))))
    return ()


def made_by_recaffe(path: PathLike) -> bool:
    """Whether the file has the mark that `write_picture` and `write_label_png` leave."""
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == _MAKER or picture.info.get("comment") == _MAKER.encode()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _save_marked(path: PathLike, picture: Image.Image, description: str = "", **options: Any) -> None:
    """PNG heeds `pnginfo`, and JPEG `comment`."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", _MAKER)
    if description:
        text.add_text("Description", description)
    with output_file(path) as partial:
        picture.save(partial, pnginfo=text, comment=_MAKER, **options)
