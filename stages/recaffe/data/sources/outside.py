"""Splits that lie in a dataset's root, but outside its `images` and `masks`."""

import json
import os
from collections.abc import Iterator
from glob import escape
from itertools import chain
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.sources import naming
from recaffe.data.sources.masks import MASK_SUFFIXES
from recaffe.errors import DataError, listed

_LABEL_SUFFIXES = (".json", ".xml", ".csv", ".tsv")


def outside_splits(config: DatasetConfig) -> list[str]:
    """Folders such as `val/`, and files such as val.json beside the config's own. They are relative to `root`."""
    root = Path(config.root)
    own = [root / part for part in (config.images, *config.masks)]

    def is_apart(path: Path) -> bool:
        return not any(path.is_relative_to(place) or place.is_relative_to(path) for place in own)

    parents = {folder for place in own for folder in place.parents if folder.is_relative_to(root)}
    beside = [path for folder in parents for path in folder.glob("[!.]*/") if is_apart(path)]
    deeper = [twin.parent for folder in beside for twin in folder.glob(f"*/{escape(own[0].name)}/")]
    found = [folder for folder in (*beside, *deeper) if _is_split(folder, {place.name for place in own[1:]})]
    for place in own[1:]:
        siblings = place.parent.glob(f"[!.]*{place.suffix}") if place.suffix.lower() in _LABEL_SUFFIXES else ()
        found += [path for path in siblings if naming.split_in_name(path.stem) and is_apart(path)]
    return sorted({Path(os.path.relpath(path, root)).as_posix() for path in found})


def refuse_outside_splits(config: DatasetConfig) -> None:
    """One that was made after `init` would go unnoticed, and so would the loss of the images that moved there."""
    if not (found := [path for path in outside_splits(config) if path not in config.unused_splits]):
        return
    root = Path(config.root)
    folders = [path for path in found if (root / path).is_dir()]
    raise DataError(
        f'The dataset "{config.name}" does not read {listed(found)} in {root}. '
        f"To use that split, write in the dataset's config:\n"
        f"  images: {_quoted('.' if folders else config.images)}\n"
        f"  masks: {_quoted(_masks_with(config, found, folders))}\n"
        f"To leave it out, write:\n  unused_splits: {_quoted([*config.unused_splits, *found])}"
    )


def _is_split(folder: Path, mask_names: set[str]) -> bool:
    """A `test` without labels holds only images to predict."""
    if not (split := naming.split_of_folder(Path(folder.name, "file"))):
        return False
    files = (path.relative_to(folder.parent) for path in _near_files(folder))
    if split != "test":
        return any(path.suffix.lower() in MASK_SUFFIXES for path in files)
    return any(naming.says_mask(str(path)) or mask_names.intersection(path.parts) for path in files)


def _near_files(folder: Path) -> Iterator[Path]:
    paths = chain.from_iterable(folder.glob("[!.]*/" * depth + "[!.]*.*") for depth in range(3))
    return (path for path in paths if path.suffix != ".dvc")


def _masks_with(config: DatasetConfig, found: list[str], folders: list[str]) -> list[str]:
    """The whole root, if the masks' folders can be told from the images' by name."""
    if folders and all(naming.says_mask(part) and not Path(part).suffix for part in config.masks):
        return ["."]
    twins = [f"{folder}/{Path(part).name}" for folder in folders for part in config.masks]
    files = [path for path in found if path not in folders]
    places = [Path(config.root, part) for part in (*config.masks, *twins, *files)]
    filled = [place for place in places if place.is_file() or any(_near_files(place))]
    return [Path(os.path.relpath(place, config.root)).as_posix() for place in filled] or ["."]


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
