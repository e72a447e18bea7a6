"""What `labelme_export_json` writes: a folder for each image, whose label.png has numbers of its own."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from recaffe.data.images import Raster
from recaffe.data.sources.canvas import numbered_mask
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.masks import IGNORE, Mask, canonical, read_mask
from recaffe.errors import DataError
from recaffe.formats.lists import numbered_lines

TITLE = "LabelMe folders"

_NAMES = "label_names.txt"


def recognises(files: Files) -> bool:
    return any(path.with_name("label.png") in files.pictures for path in files.labels(_NAMES))


def read(files: Files) -> Export:
    export, lists = Export(), {path.parent: path for path in files.labels(_NAMES)}
    for mask in files.labels("label.png"):
        image, names = mask.with_name("img.png"), lists.get(mask.parent, mask.with_name(_NAMES))
        if image in files.images:
            export.pairs.append(replace(files.pair(image, mask, partial(_mask, mask, names)), also=(names,)))
        else:
            export.lone_masks.append(mask)
    export.lone_images = files.unpaired(export.pairs, (path for path in files.images if path.name == "img.png"))
    return export


def _mask(path: Path, names_file: Path, image: Raster) -> Mask:
    mask = read_mask(path)
    names = {255: IGNORE, **dict(enumerate(name for _, name in numbered_lines(names_file)))}
    if unnamed := [value for value in mask.values if value not in names]:
        raise DataError(f"{path} holds {unnamed[0]}, for which {names_file} has no line. Export the folder again.")
    return numbered_mask(mask.regions, [canonical(names[int(value)]) for value in mask.values], TITLE, upright=True)
