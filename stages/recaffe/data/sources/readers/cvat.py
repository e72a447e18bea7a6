"""CVAT's XML, for images or for video. Shapes are drawn in their z-order."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.sources import naming
from recaffe.data.sources.canvas import Canvas
from recaffe.data.sources.export import Entry, Export, Files, Malformed, head_of, well_formed
from recaffe.data.sources.masks import Mask, named_class
from recaffe.errors import FormatError
from recaffe.formats.files import read_text

TITLE = "CVAT"

_WITHOUT_AREA = ("cuboid", "skeleton")


def recognises(files: Files) -> bool:
    return any(map(_is_cvat, files.annotations(".xml")))


def read(files: Files) -> Export:
    roots = {path: _parsed(path) for path in files.annotations(".xml") if _is_cvat(path)}
    export = files.export(entry for path, root in roots.items() for entry in _entries(path, root))
    for path, root in roots.items():
        labels = root.findall("meta/*/labels/label")
        export.names += [named_class(label.findtext("name", ""), label.findtext("color")) for label in labels]
        if left_out := [kind for kind in _WITHOUT_AREA if root.find(f"*/{kind}") is not None]:
            export.notes.append(f"Shapes without an area are left out of {path}: {', '.join(left_out)}.")
    return export


def _is_cvat(path: Path) -> bool:
    return "<annotations" in head_of(path)


def _parsed(path: Path) -> Element:
    try:
        return ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise FormatError(f"{path} is not whole XML ({error}). Export it again.") from None


def _entries(path: Path, root: Element) -> Iterator[Entry]:
    with well_formed(path, TITLE):
        images = root.findall("image")
        frames = defaultdict(list)
        for track in root.findall("track"):
            for shape in track:
                if shape.get("outside") != "1":
                    shape.set("label", track.attrib["label"])
                    frames[int(shape.attrib["frame"])].append(shape)
        size = {side.tag: side.text for side in root.findall("meta//original_size/*") if side.text}
        for frame, shapes in frames.items():
            images.append(Element("image", size, name=f"frame_{frame:06d}"))
            images[-1].extend(shapes)
        for image in images:
            split = naming.split_named(image.get("subset", "")) or ""
            yield Entry(image.attrib["name"], path, partial(_mask, path, image), split)


def _mask(path: Path, element: Element, image: Raster) -> Mask:
    with well_formed(f"{path}, {element.get('name')}", TITLE):
        canvas = Canvas(image, element.get("height"), element.get("width"))
        for shape in sorted(element, key=lambda shape: int(shape.get("z_order", 0))):
            if shape.tag not in ("tag", *_WITHOUT_AREA):
                _draw(canvas, shape)
    return canvas.mask(TITLE)


def _draw(canvas: Canvas, shape: Element) -> None:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([number for key in keys for number in shape.attrib[key].replace(";", ",").split(",")], float)

    label, degrees = shape.attrib["label"], float(shape.get("rotation", 0))
    match shape.tag:
        case "polygon":
            canvas.polygon(label, numbers("points"))
        case "polyline":
            canvas.line(label, numbers("points"))
        case "points":
            canvas.dots(label, numbers("points"))
        case "box":
            first, last = numbers("xtl", "ytl"), numbers("xbr", "ybr")
            canvas.box(label, (first + last) / 2, (last - first) / 2, degrees)
        case "ellipse":
            canvas.ellipse(label, numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        case "mask":
            left, top, width, height = canvas.checked(numbers("left", "top", "width", "height")).astype(int).ravel()
            runs = numbers("rle").astype(int)
            if runs.sum() != width * height:
                raise Malformed("a mask's run lengths do not add up to its box")
            canvas.patch(label, np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(height, width), left, top)
        case other:
            raise Malformed(f"the shape type {other!r} is unknown")
