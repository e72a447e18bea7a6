"""Masks drawn from the outlines in LabelMe and COCO files."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from recaffe.data.images import ImageFile
from recaffe.data.sources.masks import Mask, Value, canonical
from recaffe.errors import DataError, FormatError, from_extra
from recaffe.formats.files import read_text

BACKGROUND, IGNORE = "_background_", "__ignore__"
"""LabelMe's labels for them, which we use for COCO too."""

# The sizes that LabelMe's own export gives to lines and points.
_LINE_WIDTH = 10
_POINT_RADIUS = 5


def read_annotation(path: Path) -> dict[str, Any]:
    """A JSON file's content; empty if that is not a mapping."""
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not whole JSON ({error}). Export it again, or remove it.") from None
    return content if isinstance(content, dict) else {}


def is_labelme(content: dict[str, Any]) -> bool:
    return "shapes" in content


def is_coco(content: dict[str, Any]) -> bool:
    return {"images", "annotations", "categories"} <= content.keys()


def embedded_image(path: Path) -> ImageFile:
    with _well_formed(path, "LabelMe"):
        return ImageFile(base64.b64decode(read_annotation(path)["imageData"]), f"{path} (imageData)")


def labelme_mask(path: Path, image_size: tuple[int, int]) -> Mask:
    """Later shapes cover earlier ones, as LabelMe shows them."""
    content = read_annotation(path)
    with _well_formed(path, "LabelMe"):
        height, width = _size(content.get("imageHeight"), content.get("imageWidth"), image_size)
        canvas = Image.new("I", (width, height))
        labels = [BACKGROUND]
        for shape in content["shapes"]:
            _draw(canvas, shape, len(labels))
            labels.append(str(shape["label"]).strip())
    return _mask(np.asarray(canvas), labels, "LabelMe")


@dataclass(frozen=True)
class CocoImage:
    """One image's part of a COCO file."""

    file_name: str
    height: int | None
    width: int | None
    objects: list[tuple[str, Any]]
    """Each has a label, and polygons or a run-length code."""


def coco_images(path: Path, content: dict[str, Any]) -> list[CocoImage]:
    with _well_formed(path, "COCO"):
        if not any(annotation.get("segmentation") for annotation in content["annotations"]):
            raise DataError(f"{path} has no polygons or masks. Export it for segmentation, not for detection.")
        names = {category["id"]: str(category["name"]).strip() for category in content["categories"]}
        objects = defaultdict(list)
        for annotation in content["annotations"]:
            if annotation.get("segmentation"):
                objects[annotation["image_id"]].append((names[annotation["category_id"]], annotation["segmentation"]))
            elif annotation.get("bbox"):  # Something is there, but not known to the pixel.
                x, y, width, height = annotation["bbox"]
                box = [x, y, x + width, y, x + width, y + height, x, y + height]
                objects[annotation["image_id"]].insert(0, (IGNORE, [box]))
        images = [
            CocoImage(image["file_name"], image.get("height"), image.get("width"), objects.pop(image["id"], []))
            for image in content["images"]
        ]
        if objects:
            raise ValueError(f"an annotation has the image_id {next(iter(objects))!r}, which no image has")
        return images


def coco_mask(path: Path, image: CocoImage, image_size: tuple[int, int]) -> Mask:
    """Later objects cover earlier ones, but none is hidden wholly, since COCO's order need not be one of depth."""
    with _well_formed(f"{path}, {image.file_name}", "COCO"):
        size = _size(image.height, image.width, image_size)
        canvas = np.zeros(size, np.int32)
        numbered = list(enumerate(image.objects, start=1))
        for number, (_, segmentation) in numbered:
            canvas[_coco_pixels(segmentation, size)] = number
        visible = np.bincount(canvas.ravel(), minlength=len(numbered) + 1)
        for number, (label, segmentation) in numbered:
            if not visible[number] and label not in (IGNORE, BACKGROUND):
                canvas[_coco_pixels(segmentation, size)] = number
    return _mask(canvas, [BACKGROUND, *(label for label, _ in image.objects)], "COCO")


def _draw(canvas: Image.Image, shape: dict[str, Any], number: int) -> None:
    draw = ImageDraw.Draw(canvas)
    points = [(float(x), float(y)) for x, y in shape["points"]]
    xs, ys = zip(*points, strict=True)
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            draw.polygon(points, number, number)
        case "rectangle":
            draw.rectangle((min(xs), min(ys), max(xs), max(ys)), number)
        case "circle":
            draw.circle(points[0], math.dist(*points), number)
        case "line" | "linestrip":
            draw.line(points, number, _LINE_WIDTH)
        case "point" | "points":
            for point in points:
                draw.circle(point, _POINT_RADIUS, number)
        case "mask":
            inside = ImageFile(base64.b64decode(shape["mask"]), "a shape's mask").pixels(gray=True) > 0
            canvas.paste(number, (int(min(xs)), int(min(ys))), Image.fromarray(inside))
        case other:
            raise ValueError(f"the shape type {other!r} is unknown")


def _coco_pixels(segmentation: Any, size: tuple[int, int]) -> np.ndarray:
    coco = from_extra("pycocotools.mask", "coco")
    if isinstance(segmentation, dict):
        if tuple(segmentation["size"]) != size:
            raise ValueError(f"a run-length code has the size {segmentation['size']}, and its image {list(size)}")
        if isinstance(segmentation["counts"], list):
            if sum(segmentation["counts"]) != math.prod(size):  # The rest would be whatever memory held.
                raise ValueError("a run-length code does not add up to its image's pixels")
            segmentation = coco.frPyObjects(segmentation, *size)
        return coco.decode(segmentation).astype(bool)
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [polygon for polygon in polygons if len(polygon) >= 6]  # Fewer than three points enclose nothing.
    if not polygons:
        return np.zeros(size, bool)
    if not all(abs(number) <= 10 * max(size) for polygon in polygons for number in polygon):
        raise ValueError("a polygon lies far outside its image")
    return coco.decode(coco.merge(coco.frPyObjects(polygons, *size))).astype(bool)


def _size(height: int | None, width: int | None, image_size: tuple[int, int]) -> tuple[int, int]:
    """Checked before a canvas is made, since a small file can declare any size. EXIF may have swapped the sides."""
    size = (int(height), int(width)) if height and width else image_size
    if sorted(size) != sorted(image_size):
        raise ValueError(f"it is for an image of {width}×{height}, and its image is {image_size[1]}×{image_size[0]}")
    return size


def _mask(shapes: np.ndarray, labels: list[str], encoding: str) -> Mask:
    """From a map of shape numbers to one region for each label that shows."""
    shown = np.flatnonzero(np.bincount(shapes.ravel())).tolist()
    values: list[Value] = list(dict.fromkeys(canonical(labels[number]) for number in shown))
    regions = np.zeros(len(labels), np.min_scalar_type(len(values)))
    regions[shown] = [values.index(canonical(labels[number])) for number in shown]
    return Mask(regions[shapes], values, encoding, upright=encoding == "LabelMe")


@contextmanager
def _well_formed(place: object, kind: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        found = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(f"{place} is not valid {kind}: {found}. Mend it, or export it again.") from None
