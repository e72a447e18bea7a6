"""Which fonts have which characters. Matplotlib is imported late, since most commands draw nothing."""

from collections.abc import Iterator, Set
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.ft2font import FT2Font

_PLAIN_STYLES = ("Regular", "Book", "Roman", "Normal")
_PLACEHOLDER_FAMILIES = ("lastresort", "adobeblank", "adobenotdef")
"""They claim every character, and draw a box or nothing."""


def fonts_for(characters: Set[str]) -> tuple[list[str], set[str]]:
    """Font files in the order to try them, and the characters that none has.

    Matplotlib's own DejaVu Sans is first, so what it covers looks the same on every machine.
    """
    from matplotlib import get_data_path
    from matplotlib.ft2font import FT2Font

    paths = [str(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))]
    missing = set(characters) - _covered(FT2Font(paths[0]), characters)
    if missing:
        for path, covered in _best_first(missing):
            if covered & missing:
                paths.append(path)
                missing -= covered
    return paths, missing


def _best_first(characters: Set[str]) -> list[tuple[str, set[str]]]:
    """The machine's fonts with what each covers. The widest cover wins, so that a script stays in one font."""
    ranked = []
    for path, font in _installed():
        covered = _covered(font, characters)
        rank = font.style_name not in _PLAIN_STYLES, -len(covered), "Sans" not in font.family_name
        ranked.append((rank, path, covered))
    return [(path, covered) for _, path, covered in sorted(ranked)]


def _installed() -> Iterator[tuple[str, "FT2Font"]]:
    """Searched afresh: matplotlib's cached list never learns of a font that is installed later."""
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FaceFlags, FT2Font

    for path in findSystemFonts():
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        is_placeholder = any(name in font.family_name.replace(" ", "").lower() for name in _PLACEHOLDER_FAMILIES)
        if font.scalable and FaceFlags.COLOR not in font.face_flags and not is_placeholder:
            yield path, font


def _covered(font: "FT2Font", characters: Set[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}
