"""What a reader is given, and what it gives back."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from recaffe.data.config import DatasetConfig
from recaffe.data.images import IMAGE_SUFFIXES, Raster, find_images
from recaffe.data.sources import naming
from recaffe.data.sources.listings import PathIndex
from recaffe.data.sources.masks import MASK_SUFFIXES, Mask, Named, Value
from recaffe.data.sources.ours import goes_with_a_prediction
from recaffe.data.sources.source import Pair
from recaffe.errors import DataError, FormatError
from recaffe.formats.files import read_text, reading

Found = dict[Path, Path]
"""Files, each with its path below the folder that it was found in."""


class Entry(NamedTuple):
    """One image's part of a file that names its images."""

    image: str
    file: Path
    draw: Callable[[Raster], Mask]
    split: str = ""


@dataclass
class Export:
    pairs: list[Pair] = field(default_factory=list)
    """Their split is "" where nothing says it."""
    lone_images: list[Path] = field(default_factory=list)
    """Those that the files say nothing about. One that they declare empty has a pair."""
    lone_masks: list[Path] = field(default_factory=list)
    names: list[Named] = field(default_factory=list)
    """The classes that the files declare, in their order."""
    void: list[Value] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)
    """What `read_as` may be, if only the images can tell which is right. The pairs follow the first."""
    format: str = ""

    def faults(self) -> list[str]:
        return [f"{image} has no mask" for image in self.lone_images] + [
            f"{mask} has no image of its own" for mask in self.lone_masks
        ]


class Files:
    """What lies in the config's `images` and `masks`."""

    def __init__(self, config: DatasetConfig) -> None:
        self.config, self.image_folder = config, Path(config.root, config.images)
        self.places = [Path(config.root, masks) for masks in config.masks]
        self.shares_folder = self.image_folder.is_dir() and any(map(self.image_folder.is_relative_to, self.places))
        self._listed = {place: _listing(place) for place in dict.fromkeys([self.image_folder, *self.places])}
        self.images = self._ending_in([self.image_folder], IMAGE_SUFFIXES)
        self.json = lru_cache(maxsize=4)(read_any_json)

    def under(self, config: DatasetConfig) -> "Files":
        """The same files, to be read with other settings."""
        other = copy(self)
        other.config = config
        return other

    def labels(self, *suffixes: str) -> Found:
        """The files in `masks` that have one of these extensions."""
        return self._ending_in(self.places, suffixes)

    @cached_property
    def pictures(self) -> Found:
        """The files in `masks` that can be masks by themselves."""
        return {path: below for path, below in self.labels(*MASK_SUFFIXES).items() if not goes_with_a_prediction(path)}

    def annotations(self, *suffixes: str) -> Found:
        """The same as `labels`, unless masks that were exported from them lie beside them."""
        return self.labels(*suffixes) if self._lacks_masks else {}

    def documents(self, *keys: str) -> Found:
        """The JSON files that have all these keys, at their top or in their first entry."""
        return {path: below for path, below in self._json_files.items() if self._keys[path].issuperset(keys)}

    def beside(self, pattern: str) -> list[Path]:
        """The files of this name in `masks` itself, or else one or two folders above it."""
        folders = (folder for place in self.places for folder in (place, *place.absolute().parents[:2]))
        any_case = "".join(f"[{each}{each.upper()}]" if each.isalpha() else each for each in pattern)
        return next(filter(None, (sorted(folder.glob(any_case)) for folder in folders)), [])

    def pair(self, image: Path, mask: Path, draw: Callable[[Raster], Mask] | None = None, split: str = "") -> Pair:
        """`draw` makes the label for the opened image. Without it, `mask` is a picture."""
        below = self.images[image]
        split = split or naming.split_of_folder(below) or naming.split_of_folder(self.below(mask)) or ""
        return Pair(naming.sample_name(below), split, image, mask, draw)

    def export(self, entries: Iterable[Entry]) -> Export:
        export, found = Export(), []
        for entry in starmap(Entry, entries):
            name, path = entry.image, entry.file
            split = entry.split or naming.split_in_name(path.stem) or naming.split_of_folder(self.below(path)) or ""
            if image := self.index.find(name, near=path.parent, split=split or None):
                found.append((image, entry, split))
            else:
                export.lone_masks.append(Path(f"{path}: {name}"))
        # A name such as training_data.json is no split if it covers all the images, and their folders part them.
        in_folders = {naming.split_of_folder(self.images[image]) for image, _, _ in found} - {None}
        by_folders = len(in_folders) > 1 and len({split for _, _, split in found}) == 1
        for image, entry, split in found:
            export.pairs.append(self.pair(image, entry.file, entry.draw, entry.split if by_folders else split))
        export.lone_images = self.unpaired(export.pairs)
        return export

    def unpaired(self, pairs: Iterable[Pair], among: Iterable[Path] | None = None) -> list[Path]:
        paired = {pair.image for pair in pairs}
        return [image for image in (self.images if among is None else among) if image not in paired]

    def below(self, path: Path) -> Path:
        return next((found[path] for place in self.places if path in (found := self._listed[place])), Path(path.name))

    @cached_property
    def index(self) -> PathIndex:
        return PathIndex(self.images)

    @cached_property
    def _lacks_masks(self) -> bool:
        return self.shares_folder or all(path.suffix.lower() in (".jpg", ".jpeg") for path in self.pictures)

    @cached_property
    def _json_files(self) -> Found:
        return self.annotations(".json")

    @cached_property
    def _keys(self) -> dict[Path, frozenset[str]]:
        return {path: top_keys(self.json(path)) for path in self._json_files}

    def _ending_in(self, places: list[Path], suffixes: Iterable[str]) -> Found:
        endings = tuple(suffixes)
        listed = (item for place in places for item in self._listed[place].items())
        return {path: below for path, below in listed if path.name.lower().endswith(endings)}


def _listing(place: Path) -> Found:
    if place.is_file():
        return {place: Path(place.name)}
    if not place.is_dir():
        raise DataError(f"{place} does not exist. Check the path; in a dataset's config, it is relative to `root`.")
    return {path: Path(*path.parts[len(place.parts) :]) for path in find_images(place, None)}


def read_any_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not whole JSON ({error}). Export it again, or remove it.") from None


def head_of(path: Path, length: int = 4096) -> str:
    """For telling formats apart, in a file that may be of any kind."""
    with reading(path), path.open("rb") as file:
        return file.read(length).decode("utf-8-sig", "replace")


def top_keys(content: Any) -> frozenset[str]:
    """Those of a mapping and of its first value, or of a list's first entry."""
    entries = content.values() if isinstance(content, dict) else content if isinstance(content, list) else ()
    first = next(iter(entries), None)
    return frozenset(key for part in (content, first) if isinstance(part, dict) for key in part)


class Malformed(Exception):
    """For a reader to say what is wrong, within `well_formed`."""


@contextmanager
def well_formed(place: object, title: str) -> Iterator[None]:
    """Lets a reader take a file's structure for granted."""
    try:
        yield
    except (Malformed, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        if isinstance(error, Malformed):
            found = str(error)
        elif isinstance(error, KeyError):
            found = f"{error} is missing"
        else:
            found = "a value is empty, or of the wrong kind or length"
        raise FormatError(f"{place} is not valid {title}: {found}. Mend it, or export it again.") from None
