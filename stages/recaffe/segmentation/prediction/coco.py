"""Predictions as COCO polygons, in the form that both CVAT and Label Studio import.

Label Studio takes no run-length codes, both make each ring a shape of its own, and CVAT takes category 0 for none.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, product
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from recaffe.data.images import Window
from recaffe.data.sources.naming import is_background
from recaffe.formats.files import output_file, read_text
from recaffe.segmentation.prediction.outlines import polygons

WHOLE_PIXELS = 100_000_000
BLOCK = 4096
"""An image with more pixels is traced in blocks of this side, whose edges cut its regions."""


class Outlined(NamedTuple):
    file_name: str
    size: Sequence[int]
    classes: Sequence[str]
    outlines: Path
    """What `write_outlines` wrote for it."""


def drawn_classes(classes: Iterable[str]) -> dict[int, str]:
    """By their labels. Background is what no polygon covers, for `init` as for the tools."""
    return {label: name for label, name in enumerate(classes) if not is_background(name)}


def write_outlines(path: Path, size: tuple[int, ...], read: Callable[[Window], np.ndarray], drawn: list[int]) -> None:
    """One image's polygons for the labels `drawn`, a line each. `read` gives a part of its labels."""
    with output_file(path) as partial, partial.open("w", encoding="utf-8") as file:
        for rows, columns in _blocks(size):
            labels, corner = read((rows, columns)), np.array([columns.start, rows.start])
            for label in drawn:
                for ring, area in polygons(labels == label):
                    print(_compact([label, area, (ring + corner).round(1).ravel().tolist()]), file=file)


def write_coco(path: Path, images: Sequence[Outlined]) -> None:
    """Holds the polygons of one image at a time."""
    names = dict.fromkeys(name for image in images for name in image.classes)
    ids = {name: number for number, name in enumerate(names, start=1)}
    categories = ({"id": ids[name], "name": name, "supercategory": ""} for name in drawn_classes(names).values())
    entries = (
        {"id": number, "file_name": image.file_name, "height": image.size[0], "width": image.size[1]}
        for number, image in enumerate(images, start=1)
    )
    with path.open("w", encoding="utf-8") as file:
        file.write('{"info":{"description":"Predicted by recaffe"},"licenses":[]')
        for key, items in ("categories", categories), ("images", entries), ("annotations", _annotations(images, ids)):
            write_list(file, key, items)
        file.write("}\n")


def write_list(file: TextIO, key: str, items: Iterable[object]) -> None:
    """A further member of the JSON object that is open, an item at a time."""
    file.write(f',\n"{key}":[')
    file.writelines(f"{',' * (number > 0)}\n{_compact(item)}" for number, item in enumerate(items))
    file.write("\n]")


def _annotations(images: Sequence[Outlined], ids: dict[str, int]) -> Iterator[dict[str, object]]:
    numbers = count(1)
    for image_id, image in enumerate(images, start=1):
        for label, area, points in map(json.loads, read_text(image.outlines).splitlines()):
            xs, ys = points[::2], points[1::2]
            yield {
                "id": next(numbers),
                "image_id": image_id,
                "category_id": ids[image.classes[label]],
                "iscrowd": 0,
                "area": area,
                "bbox": [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)],
                "segmentation": [points],
            }


def _blocks(size: tuple[int, ...]) -> Iterator[Window]:
    side = BLOCK if math.prod(size) > WHOLE_PIXELS else max(size)
    for top, left in product(*(range(0, length, side) for length in size)):
        yield slice(top, top + side), slice(left, left + side)


def _compact(content: object) -> str:
    return json.dumps(content, separators=(",", ":"))
