"""A mask for each object: in a folder of the image's own, or numbered after it, as in `a_mask_1.png`."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from recaffe.data.sources import naming
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.pairing import Owners, images_and_masks, pair_up
from recaffe.data.sources.readers.layers import refuse_second_opinions, stacked, white_on_black

TITLE = "a file per object"


def recognises(files: Files) -> bool:
    """Plain folders have one mask for each image, under its name."""
    if files.config.mask_suffix[-1:].isdigit():
        return False
    images, masks = images_and_masks(files)
    if len(masks) <= len(images) and not any(naming.ends_in_mask_number(path.stem) for path in masks):
        return False
    layers = _layers(files, any_ending=False)[0].values()
    in_one_folder = all(len({mask.parent for mask in own}) == 1 for own in layers)
    if not (in_one_folder and any(own[1:] for own in layers)):
        return False
    return bool(files.config.mask_suffix or pair_up(files).faults())


def read(files: Files) -> Export:
    layers, lone_masks = _layers(files, any_ending=True)
    if files.config.format == "auto":
        refuse_second_opinions(layers.values(), "object_files")
    pairs = []
    for image, (first, *others) in layers.items():
        draw = partial(stacked, [(mask, None) for mask in (first, *others)], 0, "number") if others else None
        if not others and first.suffix.lower() == ".png":
            draw = partial(white_on_black, first)
        pairs.append(replace(files.pair(image, first, draw), also=tuple(others)))
    return Export(pairs, files.unpaired(pairs, images_and_masks(files)[0]), lone_masks)


def _layers(files: Files, any_ending: bool) -> tuple[dict[Path, list[Path]], list[Path]]:
    images, masks = images_and_masks(files)
    owners, layers, lone_masks = Owners(images), defaultdict(list), []
    for mask, below in masks.items():
        stem = naming.stem_of(mask)
        folder = next((name for name in reversed(below.parts[:-1]) if naming.identity(name)), None)
        by_name = owners.of if any_ending or naming.ends_in_mask_number(stem) else owners.named
        if image := (owners.named(folder, below) if folder else None) or by_name(stem, below):
            layers[image].append(mask)
        else:
            lone_masks.append(mask)
    return layers, lone_masks
