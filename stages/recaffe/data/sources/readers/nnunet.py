"""nnU-Net's raw layout, for images of two dimensions: a file for each channel, and the classes in dataset.json."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from recaffe.data.images import Joined, open_image
from recaffe.data.sources.export import Export, Files, head_of, well_formed
from recaffe.data.sources.masks import Named
from recaffe.errors import DataError

TITLE = "nnU-Net"

_CHANNEL = re.compile(r"(.+)_(\d{4})")
_SPLITS = {"Tr": "", "Ts": "test"}


def recognises(files: Files) -> bool:
    is_described = any('"labels"' in head_of(path, 2**20) for path in files.beside("dataset.json"))
    return is_described and any(path.parent.name == "labelsTr" for path in files.pictures)


def read(files: Files) -> Export:
    if not (descriptions := files.beside("dataset.json")):
        raise DataError(f"There is no dataset.json beside {files.places[0]}. Give the folder of an nnU-Net dataset.")
    channels = defaultdict(list)
    for image in files.images:
        if image.parent.name.startswith("images"):
            case = _CHANNEL.fullmatch(image.stem)
            channels[image.parent.name.removeprefix("images"), case[1] if case else image.stem].append(image)
    masks = {(path.parent.name.removeprefix("labels"), path.stem): path for path in files.pictures}
    masks = {key: path for key, path in masks.items() if key[0] in _SPLITS}

    export = Export(lone_masks=[path for key, path in masks.items() if key not in channels])
    for key, (first, *others) in channels.items():
        if key in masks:
            pair = files.pair(first, masks[key], split=_SPLITS[key[0]])
            export.pairs.append(
                replace(pair, open=partial(_joined, [first, *others]), also=tuple(others)) if others else pair
            )
        elif key[0] == "Tr":
            export.lone_images.append(first)
    with well_formed(descriptions[0], TITLE):
        names = _names(files.json(descriptions[0])["labels"])
    export.names = [entry for entry in names if entry.name != "ignore"]
    export.void = [entry.number for entry in names if entry.name == "ignore" and entry.number is not None]
    return export


def _joined(paths: Sequence[Path]) -> Joined:
    return Joined([open_image(path) for path in paths])


def _names(labels: dict[str, Any]) -> list[Named]:
    """Version 1 has them the other way round. Of regions that overlap, a number is named for the smallest."""
    if all(key.isdigit() and isinstance(name, str) and not name.isdigit() for key, name in labels.items()):
        labels = {name: key for key, name in labels.items()}
    regions = {name: numbers if isinstance(numbers, list) else [numbers] for name, numbers in labels.items()}
    largest_first = sorted(regions, key=lambda name: -len(regions[name]))
    named = {int(number): name for name in largest_first for number in regions[name]}
    return [Named(named[number], number) for number in sorted(named)]
