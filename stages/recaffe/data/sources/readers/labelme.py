"""LabelMe: a JSON file of shapes for each image, drawn as LabelMe's own export draws them."""

import base64
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from recaffe.data.images import ImageFile, Raster
from recaffe.data.sources import naming
from recaffe.data.sources.canvas import LINE_WIDTH, POINT_RADIUS, Canvas, label_value, numbered_mask
from recaffe.data.sources.export import Export, Files, Malformed, read_any_json, well_formed
from recaffe.data.sources.masks import BACKGROUND, Mask, Value
from recaffe.data.sources.pairing import pair_by_name
from recaffe.data.sources.source import Pair

TITLE = "LabelMe"


def recognises(files: Files) -> bool:
    return bool(files.documents("shapes"))


def read(files: Files) -> Export:
    """A file's own name comes before its imagePath, which goes stale when people rename both files."""
    documents = files.documents("shapes")
    by_name = pair_by_name(files, files.images, documents)
    pairs, lone_masks = by_name.pairs, []
    for path in by_name.lone_masks:
        with well_formed(path, TITLE):
            named, is_embedded = str(files.json(path).get("imagePath")), files.json(path).get("imageData")
        if image := files.index.find(named, near=path.parent):
            pairs.append(files.pair(image, path))
        elif is_embedded:
            name, split = naming.sample_name(documents[path]), naming.split_of_folder(documents[path]) or ""
            pairs.append(Pair(name, split, path, path, open=partial(_embedded_image, path)))
        else:
            lone_masks.append(path)
    return Export([replace(pair, draw=partial(_mask, pair.mask)) for pair in pairs], files.unpaired(pairs), lone_masks)


def _embedded_image(path: Path) -> ImageFile:
    with well_formed(path, TITLE):
        return ImageFile(base64.b64decode(read_any_json(path)["imageData"]), f"{path} (imageData)")


def _mask(path: Path, image: Raster) -> Mask:
    content = read_any_json(path)
    with well_formed(path, TITLE):
        canvas = Canvas(image, content.get("imageHeight"), content.get("imageWidth"))
        picture = Image.new("I", canvas.size[::-1])
        labels: list[Value] = [BACKGROUND]
        for shape in content["shapes"]:
            _draw(picture, shape, [(x, y) for x, y in canvas.checked(shape["points"]).tolist()], len(labels))
            labels.append(label_value(shape["label"]))
    return numbered_mask(np.asarray(picture), labels, TITLE, upright=True)


def _draw(picture: Image.Image, shape: dict[str, Any], points: list[tuple[float, float]], number: int) -> None:
    draw = ImageDraw.Draw(picture)
    xs, ys = zip(*points, strict=True)
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            draw.polygon(points, number, number)
        case "rectangle":
            draw.rectangle((min(xs), min(ys), max(xs), max(ys)), number)
        case "circle":
            draw.circle(points[0], math.dist(*points), number)
        case "line" | "linestrip":
            draw.line(points, number, LINE_WIDTH)
        case "point" | "points":
            for point in points:
                draw.circle(point, POINT_RADIUS, number)
        case "mask":
            inside = ImageFile(base64.b64decode(shape["mask"]), "a shape's mask").pixels(gray=True) > 0
            picture.paste(number, (int(min(xs)), int(min(ys))), Image.fromarray(inside))
        case other:
            raise Malformed(f"the shape type {other!r} is unknown")
