"""The side that each image was given, kept so that later images move none."""

from functools import cache, cached_property
from pathlib import Path

from recaffe.data.sources.source import Pair
from recaffe.errors import FormatError
from recaffe.formats.files import content_digest, read_json, write_json

LEDGER = "conf/dataset/splits.json"

_DIGITS = 12


class Ledger:
    """An image is known by its file's content, so it keeps its side when it is renamed."""

    def __init__(self, path: Path | None = None, val_fraction: float = 0) -> None:
        self._path, self._title = path, f"val_fraction {val_fraction:g}"
        self._digest = cache(lambda file: content_digest(file)[:_DIGITS] if path else str(file))
        self._has_news = False

    def side(self, pair: Pair, group: str) -> str | None:
        """`group` is the user's name for it. An image that gets another is new."""
        entry = self._entries.get(self._key(pair, group))
        return entry.partition(" ")[0] if entry else None

    def note(self, pair: Pair, group: str, side: str) -> None:
        if not self.side(pair, group):
            self._entries[self._key(pair, group)], self._has_news = f"{side} {pair.name}", True

    def has_blocks(self, pair: Pair) -> bool:
        return bool(self._scenes) and self._digest(pair.image) in self._scenes

    def save(self) -> None:
        if self._path and self._has_news:
            by_name = sorted(self._entries.items(), key=lambda item: item[1].partition(" ")[2])
            write_json(self._path, self._content | {self._title: dict(by_name)})

    def _key(self, pair: Pair, group: str) -> str:
        return f"{self._digest(pair.image)}{pair.part} {group}".strip()

    @cached_property
    def _content(self) -> dict[str, dict[str, str]]:
        return read_json(self._path) if self._path and self._path.exists() else {}

    @cached_property
    def _entries(self) -> dict[str, str]:
        entries = self._content.get(self._title, {})
        if not isinstance(entries, dict) or not all(
            str(each).startswith(("train ", "val ")) for each in entries.values()
        ):
            raise FormatError(f"{self._path} is damaged. Restore it with Git, or delete it to split afresh.")
        return entries

    @cached_property
    def _scenes(self) -> set[str]:
        return {key[:_DIGITS] for key in self._entries if key[_DIGITS:].startswith("_y")}
