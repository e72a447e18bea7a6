"""What names alone say of where images come from. A plain number or a category says nothing."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from recaffe.data.sources.naming import folded
from recaffe.data.sources.splits.tilings import tiled_scenes

FRAMES = "frames of one clip"
TILES = "tiles of one scene"
SLICES = "slices of one volume"

_GAP = "[-_. ]?"
_WORD = "(?<![a-z])"
_ROBOFLOW = re.compile(r"(?:.*/)?(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-f]{6,}", re.IGNORECASE)
_CHANGE = "aug(?:mented)?|[hv]?flip(?:ped)?(?:_?(?:[hv]|lr|ud))?|mirror(?:ed)?|rot(?:ated?)?|copy"
_AUGMENTED = re.compile(rf"(.*?[^/])(?:[-_. ]+(?:{_CHANGE})(?:{_GAP}\d+)?)+", re.IGNORECASE)


class Whole(NamedTuple):
    parts: str
    name: str


def _called(words: str) -> str:
    """As in "video_2/0001": a word and a number for the whole, and a last number for the part."""
    return rf"(.*{_WORD}(?:{words}){_GAP}\d.*)(?<!\d)\d+\D*$"


def _before(words: str) -> str:
    """As in "day2_frame07": a number for the whole, and then a word and a number for the part."""
    return rf"(?=.*(?:{words}))(.*\d[^/\d]*/?){_WORD}(?:{words}){_GAP}\d"


# Each pattern captures the name of the whole. The first that matches counts.
_STATED = [
    (TILES, re.compile(rf"(.*){_WORD}(?:x{_GAP}\d+{_GAP}y|y{_GAP}\d+{_GAP}x|r(?:ow)?{_GAP}\d+{_GAP}c(?:ol)?){_GAP}\d")),
    (TILES, re.compile(rf"(.*{_WORD}tile){_GAP}\d+[-_]\d+$")),
    (FRAMES, re.compile(r"(.*[-_.](?:mp4|mov|avi|mkv))[-_]\d+$")),
    (FRAMES, re.compile(_called("clip|video|vid|movie|seq|sequence"))),
    (TILES, re.compile(_called("scene|tile"))),
]
_IMPLIED = [
    (TILES, re.compile(_before("tile|patch|crop|chip"))),
    (FRAMES, re.compile(_before("frame"))),
    (SLICES, re.compile(_before("slice"))),
]


def originals(names: Sequence[str]) -> list[str]:
    """The name of the image that each is an augmented copy of, or else its own."""
    known = set(names)
    return [_original(name, known) for name in names]


def _original(name: str, known: set[str]) -> str:
    if exported := _ROBOFLOW.fullmatch(name):
        return exported[1]
    # "cat_aug_1" and "cat_aug_2" may be of different cats, unless there is a "cat".
    if (copy := _AUGMENTED.fullmatch(name)) and (copy[1] in known or copy[1][-1].isdigit()):
        return copy[1]
    return name


def wholes(names: Sequence[str]) -> list[Whole | None]:
    """The clip, scene or volume that each name is a part of."""
    plain = [folded(name) for name in names]
    implied = [_whole(name, _IMPLIED) for name in plain]
    # "survey2024/frame_0001" and its like are one lone series, unless there is another.
    if len(set(implied) - {None}) < 2:
        implied = [None] * len(names)
    tiled = [None if scene is None else Whole(TILES, scene) for scene in tiled_scenes(plain)]
    return [whole or _whole(name, _STATED) or scene for name, whole, scene in zip(plain, implied, tiled, strict=True)]


def _whole(name: str, patterns: Sequence[tuple[str, re.Pattern[str]]]) -> Whole | None:
    return next((Whole(parts, match[1]) for parts, pattern in patterns if (match := pattern.match(name))), None)
