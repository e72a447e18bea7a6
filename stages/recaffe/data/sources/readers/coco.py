"""COCO: one JSON file for many images, with polygons or run-length codes that pycocotools draws."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.sources.canvas import Canvas, label_value
from recaffe.data.sources.export import Entry, Export, Files, Malformed, well_formed
from recaffe.data.sources.masks import IGNORE, Mask, Value
from recaffe.errors import DataError, from_extra

TITLE = "COCO"

_KEYS = ("images", "annotations", "categories")


def recognises(files: Files) -> bool:
    return bool(files.documents(*_KEYS))


def read(files: Files) -> Export:
    paths = list(files.documents(*_KEYS))
    labelled = [path for path in paths if _is_labelled(files.json(path))] or paths
    export = files.export(entry for path in labelled for entry in _entries(path, files.json(path)))
    export.notes += [f"{path} has no annotations, and is not read." for path in paths if path not in labelled]
    return export


def _is_labelled(content: Any) -> bool:
    return not isinstance(content, dict) or content.get("annotations") != []


def _has_outline(annotation: dict[str, Any]) -> bool:
    return any(annotation.get("segmentation") or ())


def _entries(path: Path, content: dict[str, Any]) -> Iterator[Entry]:
    with well_formed(path, TITLE):
        if any("segments_info" in annotation for annotation in content["annotations"]):
            raise DataError(
                f"{path} is COCO's panoptic kind. Export it as COCO instances, or as a mask for each image."
            )
        if not any(map(_has_outline, content["annotations"])):
            raise DataError(f"{path} has no polygons or masks. Export it for segmentation, not for detection.")
        categories, images = _by_id(content, "categories", "name"), _by_id(content, "images", "file_name")
        objects = defaultdict(list)
        for annotation in content["annotations"]:
            if _has_outline(annotation):
                label = label_value(_named_by(annotation, "category_id", categories)["name"])
                outline = annotation["segmentation"]
            elif annotation.get("bbox"):  # Something is there, but not known to the pixel.
                x, y, width, height = annotation["bbox"]
                label, outline = IGNORE, [[x, y, x + width, y, x + width, y + height, x, y + height]]
            else:
                continue
            objects[_named_by(annotation, "image_id", images)["id"]].append((label, outline))
        for key, image in images.items():
            yield Entry(image["file_name"].strip(), path, partial(_mask, path, image, objects[key]))


def _by_id(content: dict[str, Any], kind: str, name: str) -> dict[Any, dict[str, Any]]:
    """An entry may stand twice, but an id may not have two meanings."""
    meanings = {(entry["id"], entry[name]) for entry in content[kind]}
    for key, count in Counter(key for key, _ in meanings).most_common(1):
        if count > 1:
            first, second, *_ = sorted(str(meant) for each, meant in meanings if each == key)
            raise Malformed(f'two {kind} have the id {key!r}: "{first}" and "{second}"')
    return {entry["id"]: entry for entry in content[kind]}


def _named_by(annotation: dict[str, Any], key: str, entries: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    if annotation[key] not in entries:
        raise Malformed(f"an annotation has the {key} {annotation[key]!r}, which no {key.removesuffix('_id')} has")
    return entries[annotation[key]]


def _mask(path: Path, entry: dict[str, Any], objects: list[tuple[Value, Any]], image: Raster) -> Mask:
    with well_formed(f"{path}, {entry['file_name']}", TITLE):
        canvas = Canvas(image, entry.get("height"), entry.get("width"))
        for label, outline in objects:
            canvas.patch(label, _pixels(outline, canvas))
    return canvas.mask(TITLE, has_depth=False, upright=False)


def _pixels(outline: Any, canvas: Canvas) -> np.ndarray:
    coco, size = from_extra("pycocotools.mask", "coco"), canvas.size
    if isinstance(outline, dict):
        if tuple(outline["size"]) != size:
            raise Malformed(f"a run-length code has the size {outline['size']}, and its image {list(size)}")
        if isinstance(outline["counts"], list):
            if sum(outline["counts"]) != math.prod(size):  # The rest would be whatever memory held.
                raise Malformed("a run-length code does not add up to its image's pixels")
            outline = coco.frPyObjects(outline, *size)
        return coco.decode(outline)
    polygons = [canvas.checked(polygon) for polygon in (outline if isinstance(outline[0], list) else [outline])]
    flat = [polygon.ravel().tolist() for polygon in polygons if len(polygon) >= 3]
    return coco.decode(coco.merge(coco.frPyObjects(flat, *size))) if flat else np.zeros(size, bool)
