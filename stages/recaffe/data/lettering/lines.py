"""Lines of text as masks. Matplotlib lays them out, since it both joins letters and falls back from font to font."""

import unicodedata
import warnings
from collections.abc import Iterable, Set
from typing import TYPE_CHECKING

from PIL import Image

from recaffe.data.lettering.fonts import fonts_for
from recaffe.data.lettering.shortening import shortened

if TYPE_CHECKING:
    from matplotlib.ft2font import FT2Font

LINE_HEIGHT = 22

_BASELINE = 16
_FONT_PIXELS = 13
_SPACE = 4
_SUBPIXELS = 64
_JOINERS = "\u200c\u200d"
"""Invisible, but part of the spelling in Persian and in the scripts of India."""
_CLINGING = _JOINERS + "\u0e33\u0eb3\uff9e\uff9f"
"""They act as marks, though Unicode files them otherwise: Thai and Lao AM, and half-width kana's voicing."""
_LEFT_TO_RIGHT = "\u200e"


class Lettering:
    """Draws the names that it is made for, and ASCII."""

    def __init__(self, names: Iterable[str]) -> None:
        characters = {character for name in names for character in _one_line(name)}
        visible = {character for character in characters if character.isprintable() or character in _JOINERS}
        self._fonts, missing = fonts_for(visible)
        self._escaped = characters - visible | missing

    def fitted(self, names: Iterable[str], width: int) -> dict[str, str]:
        """What to draw for each name: within `width` pixels, and with an escape for each character that no font has."""
        letters = {name: _letters(name, self._escaped) for name in names}
        while True:
            texts = shortened(letters, width, self.width)
            if not (boxed := [name for name, text in texts.items() if self._needs_a_box(text)]):
                return texts
            for name in boxed:
                letters[name] = _letters(name, {c for c in _one_line(name) if not " " <= c <= "~"})

    def width(self, text: str) -> int:
        font, _ = self._laid_out(text)
        return font.get_width_height()[0] // _SUBPIXELS + 2

    def mask(self, text: str) -> Image.Image:
        """The ink of a fitted text, `LINE_HEIGHT` pixels high."""
        font, _ = self._laid_out(text)
        font.draw_glyphs_to_bitmap()
        ink = Image.fromarray(font.get_image())
        ascent = (font.get_width_height()[1] - font.get_descent()) // _SUBPIXELS
        line = Image.new("L", (ink.width, LINE_HEIGHT))
        line.paste(ink, (0, _BASELINE - ascent - 1))
        return line

    def numbered(self, index: int, text: str) -> Image.Image:
        """The mask of "index: text". They are laid out apart, or a right-to-left text would reorder the two."""
        number, name = self.mask(f"{index}:"), self.mask(text)
        line = Image.new("L", (number.width + _SPACE + name.width, LINE_HEIGHT))
        line.paste(number)
        line.paste(name, (number.width + _SPACE, 0))
        return line

    def _needs_a_box(self, text: str) -> bool:
        """A letter and its marks must come from one font, so a font for each character is not always enough."""
        return len(self._fonts) > 1 and self._laid_out(text)[1]

    def _laid_out(self, text: str) -> tuple["FT2Font", bool]:
        """The font with the text set in it, and whether any glyph is a box."""
        from matplotlib.font_manager import get_font
        from matplotlib.ft2font import LoadFlags

        font = get_font(self._fonts)
        font.set_size(_FONT_PIXELS, 72)
        with warnings.catch_warnings(record=True, action="always") as caught:
            # The mark keeps a backslash with its escape in a right-to-left text.
            font.set_text(text.replace("\\", _LEFT_TO_RIGHT + "\\"), flags=LoadFlags.NO_BITMAP)
        return font, any(str(warning.message).startswith("Glyph ") for warning in caught)


def _letters(name: str, escaped: Set[str]) -> list[str]:
    """An escape counts as one letter, and so does a character with its marks."""
    letters: list[str] = []
    for character in _one_line(name):
        if character in escaped:
            letters.append(character.encode("unicode_escape").decode())
        elif letters and (unicodedata.category(character).startswith("M") or character in _CLINGING):
            letters[-1] += character
        else:
            letters.append(character)
    return letters


def _one_line(name: str) -> str:
    """Composed, since macOS stores file names with their accents apart."""
    return unicodedata.normalize("NFC", " ".join(name.split()))
