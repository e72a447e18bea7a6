"""Cutting names to fit, so that what tells them apart stays."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

ELLIPSIS = "…"

Letters = Sequence[str]
"""A text, in pieces that no cut may split."""

_MOST_LETTERS = 100


def shortened(names: Mapping[str, Letters], room: int, width: Callable[[str], int]) -> dict[str, str]:
    """A different text for each name. Those that would still look alike are numbered: "road", "road #2"."""
    texts: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    for name, letters in names.items():
        order = _telling_first(letters, list(names.values()))
        text = plain = _cut(letters, order, "", room, width)
        while text in texts.values():
            repeats[plain] += 1
            text = _cut(letters, order, f" #{repeats[plain] + 1}", room, width)
        texts[name] = text
    return texts


def _telling_first(letters: Letters, others: Sequence[Letters]) -> list[int]:
    """Positions by their distance from either end, or from where another name first differs."""
    forks = {_shared_length(letters, other) for other in others}
    anchors = sorted({0, *forks, len(letters) - 1} - {len(letters)}, reverse=True)
    nearest = (anchor + side * distance for distance in range(_MOST_LETTERS) for anchor in anchors for side in (1, -1))
    return [position for position in dict.fromkeys(nearest) if 0 <= position < len(letters)][:_MOST_LETTERS]


def _shared_length(letters: Letters, other: Letters) -> int:
    differences = (position for position, (a, b) in enumerate(zip(letters, other, strict=False)) if a != b)
    return next(differences, min(len(letters), len(other)))


def _cut(letters: Letters, order: Sequence[int], suffix: str, room: int, width: Callable[[str], int]) -> str:
    """About as many letters as fit before the suffix, chosen in that order."""
    count = len(order)
    while (needed := width(text := _keeping(letters, set(order[:count])) + suffix)) > room and count:
        count = count * room // needed
    return text


def _keeping(letters: Letters, kept: set[int]) -> str:
    runs = groupby(range(len(letters)), kept.__contains__)
    return "".join("".join(letters[position] for position in run) if is_kept else ELLIPSIS for is_kept, run in runs)
