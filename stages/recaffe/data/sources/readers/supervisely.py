"""Supervisely: a JSON file of objects for each image, drawn as its SDK draws them; or its `masks_machine`."""

import base64
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from recaffe.data.images import ImageFile, Raster
from recaffe.data.sources.canvas import Canvas
from recaffe.data.sources.export import Export, Files, Malformed, read_any_json, well_formed
from recaffe.data.sources.masks import Mask, Named, named_class
from recaffe.data.sources.pairing import pair_by_name, pair_up

TITLE = "Supervisely"

_MACHINE_COLOURS = "obj_class_to_machine_color.json"


def recognises(files: Files) -> bool:
    return bool(files.documents("size", "objects")) or _is_machine_masks(files)


def read(files: Files) -> Export:
    if _is_machine_masks(files):
        [path] = files.beside(_MACHINE_COLOURS)
        with well_formed(path, TITLE):
            names = [Named(name, int(colour[0])) for name, colour in files.json(path).items()]
        background = [] if any(entry.number == 0 for entry in names) else [Named("background", 0)]
        return replace(pair_up(files), names=background + names)

    images = {path: below for path, below in files.images.items() if not any(map(_is_rendering, below.parts[:-1]))}
    export = pair_by_name(files, images, files.documents("size", "objects"))
    export.pairs = [replace(pair, draw=partial(_mask, pair.mask)) for pair in export.pairs]
    for path in files.beside("meta.json"):
        with well_formed(path, TITLE):
            export.names = [named_class(entry["title"], entry.get("color")) for entry in files.json(path)["classes"]]
    return export


def _is_machine_masks(files: Files) -> bool:
    return all(place.name == "masks_machine" for place in files.places) and bool(files.beside(_MACHINE_COLOURS))


def _is_rendering(folder: str) -> bool:
    return folder in ("masks_machine", "masks_human", "masks_instances")


def _mask(path: Path, image: Raster) -> Mask:
    content = read_any_json(path)
    with well_formed(path, TITLE):
        canvas = Canvas(image, content["size"]["height"], content["size"]["width"])
        for shape in content["objects"]:
            _draw(canvas, shape)
    return canvas.mask(TITLE)


def _draw(canvas: Canvas, shape: dict[str, Any]) -> None:
    """Points are pixels, and an outline's own pixels are inside it."""
    label, kind = shape["classTitle"], shape.get("geometryType") or ("bitmap" if shape.get("bitmap") else "polygon")
    if kind in ("bitmap", "alpha_mask"):
        canvas.patch(label, _bitmap(shape["bitmap"]["data"]), *shape["bitmap"]["origin"])
        return
    if kind not in ("polygon", "rectangle", "line", "point"):
        raise Malformed(f"the geometry type {kind!r} is unknown")
    points = canvas.checked(shape["points"]["exterior"])
    if kind == "polygon":
        corner = np.floor(points.min(axis=0)).astype(int)
        inside = np.zeros((np.ceil(points.max(axis=0)).astype(int) - corner + 1)[::-1], np.uint8)
        for place, ring in enumerate([points, *map(canvas.checked, shape["points"].get("interior", []))]):
            cv2.fillPoly(inside, [(ring - corner).round().astype(np.int32)], (int(not place),))
        canvas.patch(label, inside, *corner)
    elif kind == "rectangle":
        canvas.box(label, points.mean(axis=0) + 0.5, (np.ptp(points, axis=0) + 1) / 2)
    else:
        (canvas.line if kind == "line" else canvas.dots)(label, points + 0.5)


def _bitmap(text: str) -> np.ndarray:
    content = base64.b64decode(text)
    try:
        content = content if content.startswith(b"\x89PNG") else zlib.decompress(content)
    except zlib.error:
        raise Malformed("a bitmap is damaged") from None
    values = np.atleast_3d(ImageFile(content, "a bitmap").decode(cv2.IMREAD_UNCHANGED))[..., -1]
    return values > values.max() // 2
