"""Text files that list pairs of image and mask, or the images of a split."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePath

from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import SPLITS
from recaffe.data.sources import naming
from recaffe.data.sources.masks import MASK_SUFFIXES
from recaffe.data.sources.source import Pair
from recaffe.errors import ConfigError, DataError, fault_list, listed, suggestion
from recaffe.formats.lists import names_a_file, numbered_lines

_FILE_SUFFIXES = MASK_SUFFIXES | {".json"}
_SPLIT_LIST_FOLDERS = (".", "ImageSets/Segmentation", "splits", "lists")
_EXTENSION = "|".join(map(re.escape, sorted(_FILE_SUFFIXES)))
_TWO_PATHS = re.compile(rf'("?.+?(?:{_EXTENSION})"?)[\s,;]+(.+(?:{_EXTENSION})"?)', re.IGNORECASE)


class PathIndex:
    """Finds the file that an annotation or a list means, though it gives more folders than we have, or fewer."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_stem, self._by_folder_and_stem = defaultdict(list), defaultdict(list)
        for path in files:
            self._by_stem[naming.folded(path.stem)].append(path)
            self._by_folder_and_stem[naming.folded(path.parent.name), naming.folded(path.stem)].append(path)

    def has(self, text: str) -> bool:
        return _stem(naming.as_path(naming.folded(text))) in self._by_stem

    def find(self, text: str, near: Path | None = None, split: str | None = None) -> Path | None:
        """The one file that fits best: by its folders, then by lying `near`, by its split and by its extension."""
        wanted = naming.as_path(naming.folded(text))

        def fit(path: Path) -> tuple[int, ...]:
            folders = map(naming.folded, reversed(path.parent.parts))
            shared = sum(takewhile(bool, map(eq, folders, reversed(wanted.parent.parts))))
            is_near = near is not None and path.is_relative_to(near)
            in_split = split is not None and naming.split_of_folder(path) == split
            return shared, is_near, path.parent == near, in_split, path.suffix.lower() == wanted.suffix

        namesakes = self._by_folder_and_stem.get((wanted.parent.name, _stem(wanted))) or self._by_stem.get(
            _stem(wanted), []
        )
        candidates = sorted(namesakes, key=fit, reverse=True)
        if len(candidates) > 1 and fit(candidates[0]) == fit(candidates[1]):
            raise DataError(f'"{text}" could be {candidates[0]} or {candidates[1]}. Write it with its folder.')
        return candidates[0] if candidates else None


def _stem(path: PurePath) -> str:
    return path.stem if path.suffix in _FILE_SUFFIXES else path.name


def is_list(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".list", ".lst", ".tsv", ".txt") and not path.is_dir()


def listed_pairs(path: Path, image_folder: Path) -> list[Pair]:
    """Each line has an image and then its mask. The split is in the list's name, or in a column."""
    pairs: list[Pair] = []
    faults = []
    says_split = {}
    for number, line in numbered_lines(path):
        cells = _cells(line)
        files = [naming.as_path(cell) for cell in cells if PurePath(cell).suffix.lower() in _FILE_SUFFIXES]
        if (not files and not pairs) or not any(cells):  # A header, or a spreadsheet's empty row.
            continue
        if len(files) != 2:
            faults.append(f'{path}:{number}: "{line}" is not an image and a mask')
            continue
        files.sort(key=lambda file: naming.folder_says_mask(file) or naming.says_mask(file.stem))
        image, mask = (_locate(file, [image_folder, path.parent, path.parent.parent]) for file in files)
        if image is None or mask is None:
            faults.append(f"{path}:{number}: {files[image is not None]} is not in {image_folder} or beside the list")
            continue
        below = Path(os.path.relpath(image, image_folder))
        column = next(filter(None, map(naming.split_named, cells)), None)
        says_split[number] = bool(column)
        split = column or naming.split_in_name(path.stem) or naming.split_of_folder(below) or ""
        pairs.append(Pair(naming.sample_name(below), split, image, mask))
    if any(says_split.values()):
        silent = [number for number, says in says_split.items() if not says]
        faults += [f"{path}:{number}: other lines say train, val or test, and this one does not" for number in silent]
    if faults or not pairs:
        raise DataError(fault_list(faults or [f"{path} lists no files"], "Write an image and its mask on each line."))
    return pairs


def assign_splits(pairs: list[Pair], config: DatasetConfig, notes: list[str]) -> list[Pair]:
    """By the config's lists, and otherwise as the pairs have them. What has none is in `train`."""
    if config.split_lists:
        pairs = _listed_splits(pairs, config, notes)
    elif all(pair.split not in ("", "train") for pair in pairs):  # A lone "val.json" or "test/" is all that there is.
        pairs = [replace(pair, split="") for pair in pairs]
    pairs = [pair if pair.split else replace(pair, split="train") for pair in pairs]
    return sorted(pairs, key=lambda pair: (pair.name, pair.image))


def find_split_lists(pairs: list[Pair], config: DatasetConfig, notes: list[str]) -> dict[str, str]:
    """Files such as train.txt and val.txt, unless the pairs have a `val` by other means."""
    for folder in () if any(pair.split == "val" for pair in pairs) else _SPLIT_LIST_FOLDERS:
        files = sorted(Path(config.root, folder).glob("*.[tT][xX][tT]"))
        lists = {
            split: Path(folder, file.name).as_posix() for file in files if (split := naming.split_named(file.stem))
        }
        if not lists.keys() & {"train", "val"}:
            continue
        # Lists that name any of these images are meant for them, so a bad line is an error, not a reason to split anew.
        if used := {pair.image for pair in _named(pairs, replace(config, split_lists=lists, skip_unpaired=True))}:
            notes.append(
                f"The split follows {', '.join(lists.values())}, naming {len(used):,} of {len(pairs):,} images."
            )
            return lists
        notes.append(
            f"The split lists are not used, because they name none of the images: {', '.join(lists.values())}."
        )
    return {}


def _listed_splits(pairs: list[Pair], config: DatasetConfig, notes: list[str]) -> list[Pair]:
    """A list for `train` leaves out what no list names, but for a folder of `test` images."""
    kept = _named(pairs, config)
    named, lists = {pair.image for pair in kept}, config.split_lists
    left_out = []
    for pair in (pair for pair in pairs if pair.image not in named):
        if (pair.split if pair.split == "test" else "train") in lists:
            left_out.append(pair.name)
        else:
            kept.append(pair)
    if left_out:
        notes.append(
            f"Warning: {len(left_out):,} of {len(pairs):,} images are left out, as no split list names them: "
            f"{listed(sorted(left_out))}. To use them, add them to {' or '.join(lists.values())}."
        )
    return kept


def _named(pairs: list[Pair], config: DatasetConfig) -> list[Pair]:
    by_image = {pair.image: pair for pair in pairs}
    index = PathIndex(by_image)
    named, faults = [], []
    for split, file in config.split_lists.items():
        if split not in SPLITS:
            raise ConfigError(f'dataset.split_lists: there is no split "{split}". {suggestion(split, SPLITS)}')
        path = Path(config.root, file)
        for number, line in numbered_lines(path):
            if image := index.find(line, split=split) or index.find(_cells(line)[0], split=split):
                named.append(replace(by_image[image], split=split))
            elif not config.skip_unpaired:
                faults.append(f'{path}:{number}: no image with a mask is named "{line}"')
    if faults:
        raise DataError(fault_list(faults, "Add the files, remove the lines, or pass --skip-unpaired (skip_unpaired)."))
    return named


def _cells(line: str) -> list[str]:
    """Paths may hold spaces and commas, so a line is cut where an extension ends, if it is not a table's row."""
    if len(line) > csv.field_size_limit():
        return [line]
    for delimiter in "\t;,":
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        if sum(PurePath(cell).suffix.lower() in _FILE_SUFFIXES for cell in cells) == 2 or not any(cells):
            return cells
    paths = _TWO_PATHS.fullmatch(line)
    return [cell.strip('"') for cell in paths.groups()] if paths else [line]


def _locate(path: PurePath, folders: list[Path]) -> Path | None:
    """Lists often hold paths from their author's machine, so leading folders are dropped until the file is found."""
    for start in range(max(1, len(path.parts) - 1)):
        for folder in folders:
            if names_a_file(candidate := folder.joinpath(*path.parts[start:])):
                return candidate
    return None
