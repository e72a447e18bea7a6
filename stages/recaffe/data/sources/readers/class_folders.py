"""A folder for each class, with a black and white mask for each image that shows it."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from recaffe.data.sources import naming
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.masks import BACKGROUND, Value, canonical
from recaffe.data.sources.pairing import Owners, images_and_masks
from recaffe.data.sources.readers.layers import refuse_second_opinions, stacked

TITLE = "a folder per class"

_PERSON = re.compile("(?<![a-z])(annotator|rater|expert|observer|manual|reader|grader)", re.IGNORECASE)


def recognises(files: Files) -> bool:
    """Some image has masks in two folders that are named for classes."""
    if len({folder for path in files.pictures if (folder := _class_of(path.parent))}) < 2:
        return False
    layers, _ = _layers(files)
    return any(len({label for _, label in own}) > 1 for own in layers.values())


def read(files: Files) -> Export:
    layers, lone_masks = _layers(files)
    if files.config.format == "auto":
        refuse_second_opinions(((path for path, _ in own) for own in layers.values()), "class_folders")
    pairs = [
        replace(
            files.pair(image, own[0][0], partial(stacked, own, BACKGROUND, TITLE)),
            also=tuple(path for path, _ in own[1:]),
        )
        for image, own in layers.items()
    ]
    return Export(pairs, files.unpaired(pairs, images_and_masks(files)[0]), lone_masks)


def _layers(files: Files) -> tuple[dict[Path, list[tuple[Path, Value | None]]], list[Path]]:
    images, masks = images_and_masks(files)
    owners, lone_masks = Owners(images), []
    layers: dict[Path, list[tuple[Path, Value | None]]] = defaultdict(list)
    for mask, below in masks.items():
        image, label = owners.of(naming.stem_of(mask), below), _class_of(mask.parent)
        if image and label:
            layers[image].append((mask, canonical(label)))
        else:
            lone_masks.append(mask)
    return layers, lone_masks


def _class_of(folder: Path) -> str | None:
    """The nearest folder that is not a split's, unless it says only "masks", or who drew them."""
    name = folder.parent.name if naming.split_named(folder.name) else folder.name
    is_thing = naming.identity(name) or naming.folded(name) == "ground"  # Elsewhere it is half of "ground truth".
    return name if is_thing and not _PERSON.search(name) and not naming.split_named(name) else None
