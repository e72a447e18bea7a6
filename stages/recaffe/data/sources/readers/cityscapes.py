"""Cityscapes and the datasets in its layout, with the 19 classes that its benchmark scores."""

import re
from dataclasses import replace

from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.masks import Named, read_mask
from recaffe.formats.lists import numbered_lines

TITLE = "Cityscapes"

_IMAGE = "_leftImg8bit"
_ENDINGS = ("_gtFine_labelIds", "_gtFine_labelTrainIds", "_gtCoarse_labelIds", "_gtCoarse_labelTrainIds")
_CLASSES = {
    7: ("road", "#804080"),
    8: ("sidewalk", "#f423e8"),
    11: ("building", "#464646"),
    12: ("wall", "#66669c"),
    13: ("fence", "#be9999"),
    17: ("pole", "#999999"),
    19: ("traffic light", "#faaa1e"),
    20: ("traffic sign", "#dcdc00"),
    21: ("vegetation", "#6b8e23"),
    22: ("terrain", "#98fb98"),
    23: ("sky", "#4682b4"),
    24: ("person", "#dc143c"),
    25: ("rider", "#ff0000"),
    26: ("car", "#00008e"),
    27: ("truck", "#000046"),
    28: ("bus", "#003c64"),
    31: ("train", "#005064"),
    32: ("motorcycle", "#0000e6"),
    33: ("bicycle", "#770b20"),
}


def recognises(files: Files) -> bool:
    return bool(_ending(files))


def read(files: Files) -> Export:
    ending = _ending(files) or _ENDINGS[0]
    images = {path.stem.removesuffix(_IMAGE): path for path in files.images if path.stem.endswith(_IMAGE)}
    masks = {path.stem.removesuffix(ending): path for path in files.pictures if path.stem.endswith(ending)}
    pairs = [files.pair(images[key], mask) for key, mask in masks.items() if key in images]
    export = Export(pairs, files.unpaired(pairs, images.values()), [masks[key] for key in masks if key not in images])

    if (names := _own_names(files)) and "Train" not in ending:
        return replace(export, names=names)
    numbers = range(len(_CLASSES)) if "Train" in ending else _CLASSES
    export.names = [
        Named(name, number, colour) for number, (name, colour) in zip(numbers, _CLASSES.values(), strict=True)
    ]
    export.void = [255] if "Train" in ending else [number for number in range(34) if number not in _CLASSES]
    test = next((pair for pair in pairs if pair.split == "test"), None)
    if test and set(read_mask(test.mask).values) <= set(export.void):
        export.pairs = [pair for pair in pairs if pair.split != "test"]
        export.notes.append("The test images are left out, as Cityscapes publishes no labels for them.")
    return export


def _own_names(files: Files) -> list[Named]:
    """CVAT and Datumaro export any classes in this layout. They list them in order, each perhaps after a colour."""
    lines = [line for path in files.beside("label_colors.txt") for _, line in numbered_lines(path)]
    names = [re.sub(r"^(\d+\s+){3}", "", line) for line in lines if not line.startswith("#")]
    is_usual = names[7:9] == ["road", "sidewalk"]
    return [] if is_usual else [Named(name, number) for number, name in enumerate(names)]


def _ending(files: Files) -> str | None:
    found = {
        ending for path in files.pictures if "_gt" in path.name for ending in _ENDINGS if path.stem.endswith(ending)
    }
    suffix = files.config.mask_suffix.casefold()
    return next((ending for ending in _ENDINGS if ending in found and ending.casefold().endswith(suffix)), None)
