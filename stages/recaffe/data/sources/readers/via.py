"""The VGG Image Annotator, versions 1 and 2: a project, or its regions as JSON or CSV."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.sources.canvas import Canvas
from recaffe.data.sources.export import Entry, Export, Files, Malformed, head_of, well_formed
from recaffe.data.sources.masks import IGNORE, Mask
from recaffe.data.sources.tables import header_place, read_table
from recaffe.errors import DataError

TITLE = "VIA"

_SHAPE_COLUMN = "regionshapeattributes"

Region = dict[str, Any]


def recognises(files: Files) -> bool:
    return bool(_paths(files))


def read(files: Files) -> Export:
    """The class is a region's attribute. A region that lacks it is ignored."""
    listed = [(path, name, regions) for path in _paths(files) for name, regions in _regions(files, path)]
    with well_formed(files.places[0], TITLE):
        described = [region["region_attributes"] for _, _, regions in listed for region in regions]
        used = sorted({key for each in described for key, value in each.items() if _text(value)})
    chosen = files.config.read_as or next(iter(used), "")
    if (used[1:] and not files.config.read_as) or (chosen and chosen not in used):
        raise DataError(
            f"The regions in {listed[0][0]} have the attributes {', '.join(used)}. "
            "Say which is the class with --read-as NAME (read_as in the config)."
        )
    return files.export(
        Entry(name, path, partial(_mask, f"{path}, {name}", regions, chosen)) for path, name, regions in listed
    )


def _paths(files: Files) -> list[Path]:
    heads = {path: head_of(path).splitlines() for path in files.annotations(".csv")}
    tables = [path for path, lines in heads.items() if header_place(lines, _SHAPE_COLUMN) is not None]
    return [*files.documents("filename", "regions"), *files.documents("_via_img_metadata"), *tables]


def _regions(files: Files, path: Path) -> Iterator[tuple[str, list[Region]]]:
    if path.suffix.lower() == ".csv":
        yield from _table_regions(path).items()
        return
    with well_formed(path, TITLE):
        content = files.json(path)
        for entry in content.get("_via_img_metadata", content).values() if isinstance(content, dict) else content:
            regions = entry["regions"]
            yield entry["filename"].strip(), list(regions.values() if isinstance(regions, dict) else regions)


def _table_regions(path: Path) -> dict[str, list[Region]]:
    by_image: dict[str, list[Region]] = defaultdict(list)
    for number, row in read_table(path, _SHAPE_COLUMN).items():
        with well_formed(f"{path}:{number}", TITLE):
            shape, described = json.loads(row[_SHAPE_COLUMN]), json.loads(row["regionattributes"])
            by_image[row["filename"]] += [{"shape_attributes": shape, "region_attributes": described}] if shape else []
    return by_image


def _text(value: Any) -> str:
    """Checkboxes are a mapping of the ticked ones."""
    ticked = sorted(key for key in value if value[key]) if isinstance(value, dict) else [value]
    return " and ".join(str(each).strip() for each in ticked if each is not None)


def _mask(place: str, regions: list[Region], attribute: str, image: Raster) -> Mask:
    canvas = Canvas(image)
    with well_formed(place, TITLE):
        for region in regions:
            label = (_text(region["region_attributes"].get(attribute)) or IGNORE) if attribute else "foreground"
            _draw(canvas, label, region["shape_attributes"])
    return canvas.mask(TITLE, upright=False)


def _draw(canvas: Canvas, label: str, shape: dict[str, Any]) -> None:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([shape[key] for key in keys], float).T

    match shape["name"]:
        case "polygon":
            canvas.polygon(label, numbers("all_points_x", "all_points_y"))
        case "polyline":
            canvas.line(label, numbers("all_points_x", "all_points_y"))
        case "rect":
            halves = numbers("width", "height") / 2
            canvas.box(label, numbers("x", "y") + halves, halves)
        case "circle":
            canvas.ellipse(label, numbers("cx", "cy"), numbers("r", "r"))
        case "ellipse":
            canvas.ellipse(label, numbers("cx", "cy"), numbers("rx", "ry"), math.degrees(shape.get("theta", 0)))
        case "point":
            canvas.dots(label, numbers("cx", "cy"))
        case other:
            raise Malformed(f"the shape type {other!r} is unknown")
