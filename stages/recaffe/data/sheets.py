"""Contact sheets: a legend above rows of captioned pictures."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from recaffe.data.lettering import LINE_HEIGHT, Lettering
from recaffe.data.overlays import IGNORED_COLOUR, Palette, thumbnail

Row = Sequence[tuple[str, np.ndarray]]

MOST_LEGEND_CLASSES = 60

_GAP = 6
_SWATCH = 14
_WIDEST_CLASS_NAME = 320
_NARROWEST_SHEET = 260
"""Room for the legend's own words."""


def contact_sheet(rows: Sequence[Row], classes: Sequence[str], palette: Palette, side: int = 256) -> np.ndarray:
    """Rows of (caption, RGB picture) below a legend, as one RGB array. Each picture is fitted to `side` pixels."""
    captions = [caption for row in rows for caption, _ in row]
    lettering = Lettering([*captions, *classes[:MOST_LEGEND_CLASSES]])
    masks = {caption: lettering.mask(text) for caption, text in lettering.fitted(captions, side).items()}
    width = max(_NARROWEST_SHEET, _GAP + max(map(len, rows), default=1) * (side + _GAP))
    legend = _flowed(_legend_entries(classes, palette, width, lettering), width)
    return np.vstack([legend, *(_picture_band(row, masks, width, side) for row in rows)])


def _picture_band(row: Row, caption_masks: Mapping[str, Image.Image], width: int, side: int) -> np.ndarray:
    pictures = [Image.fromarray(thumbnail(picture, side)) for _, picture in row]
    band = Image.new("RGB", (width, LINE_HEIGHT + max(picture.height for picture in pictures) + _GAP), "white")
    for column, ((caption, _), picture) in enumerate(zip(row, pictures, strict=True)):
        left = _GAP + column * (side + _GAP)
        band.paste("black", (left, 0), caption_masks[caption])
        band.paste(picture, (left, LINE_HEIGHT))
    return np.asarray(band)


def _legend_entries(classes: Sequence[str], palette: Palette, width: int, lettering: Lettering) -> list[Image.Image]:
    listed = classes[:MOST_LEGEND_CLASSES]
    room = width - 4 * _GAP - _SWATCH - lettering.width(f"{len(listed)}:")
    names = lettering.fitted(listed, min(room, _WIDEST_CLASS_NAME))
    entries = [
        _entry(lettering.numbered(index, names[name]), colour)
        for index, (name, colour) in enumerate(zip(listed, palette, strict=False))
    ]
    entries.append(_entry(lettering.mask("(ignored)"), IGNORED_COLOUR))
    if len(listed) < len(classes):
        entries.append(_entry(lettering.mask(f"(the first {len(listed)} of {len(classes):,} classes)")))
    return entries


def _entry(mask: Image.Image, colour: Sequence[int] | None = None) -> Image.Image:
    left = 0 if colour is None else _SWATCH + _GAP
    entry = Image.new("RGB", (left + mask.width, LINE_HEIGHT), "white")
    if colour is not None:
        top = (LINE_HEIGHT - _SWATCH) // 2
        ImageDraw.Draw(entry).rectangle((0, top, _SWATCH - 1, top + _SWATCH - 1), tuple(colour), "black")
    entry.paste("black", (left, 0), mask)
    return entry


def _flowed(entries: Sequence[Image.Image], width: int) -> np.ndarray:
    """From left to right, in as many lines as it takes."""
    band = Image.new("RGB", (width, 2 * _GAP + len(entries) * LINE_HEIGHT), "white")
    left, top = _GAP, _GAP
    for entry in entries:
        if left + entry.width > width and left > _GAP:
            left, top = _GAP, top + LINE_HEIGHT
        band.paste(entry, (left, top))
        left += entry.width + 3 * _GAP
    return np.asarray(band)[: top + LINE_HEIGHT + _GAP]
