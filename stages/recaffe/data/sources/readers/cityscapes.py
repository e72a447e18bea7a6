"""Cityscapes and the datasets in its layout, with the 19 classes that its benchmark scores."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from recaffe.data.sources import naming
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.masks import Named, read_mask
from recaffe.errors import DataError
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
    found = (
        {path: path.stem.removesuffix(suffix) for path in paths if path.stem.endswith(suffix)}
        for paths, suffix in ((files.images, _IMAGE), (files.pictures, ending))
    )
    images, masks = _by_key(*found)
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


def _by_key(*kinds: dict[Path, str]) -> list[dict[tuple[str, object], Path]]:
    """A name that stands in several folders, as CVAT's `frame_000000` does, goes with the nearest ones."""
    repeated = {name for kind in kinds for name, count in Counter(kind.values()).items() if count > 1}
    keyed: list[dict[tuple[str, object], Path]] = [
        {(name, name in repeated and _place(path)): path for path, name in kind.items()} for kind in kinds
    ]
    for kind, kept in zip(kinds, keyed, strict=True):
        for lost in kind.keys() - kept.values():
            raise DataError(f"{lost} has the name of another file, in a folder of the same name. Rename either.")
    return keyed


def _place(path: Path) -> tuple[str, str | None]:
    return path.parent.name, naming.split_of_folder(path)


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
