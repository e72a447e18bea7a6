"""Label Studio's JSON and JSON-MIN: brush strokes, polygons, rectangles and ellipses."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from recaffe.data.images import IMAGE_SUFFIXES, ImageFile, Raster
from recaffe.data.sources import naming
from recaffe.data.sources.canvas import Canvas, turned
from recaffe.data.sources.export import Entry, Export, Files, Malformed, top_keys, well_formed
from recaffe.data.sources.masks import Mask
from recaffe.errors import DataError

TITLE = "Label Studio"

_SIGNATURES = (("data", "annotations"), ("data", "completions"), ("annotation_id", "annotator"))
_BRUSH_PICTURE = re.compile(r"task-\d+-annotation-\d+-by-")
_UPLOAD_PREFIX = re.compile(r"(^|/)[0-9a-f]{8}-(?=[^/]*$)")
_ADDRESS = re.compile(rf"(.*(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(?:[?&].*)?", re.IGNORECASE)

Region = dict[str, Any]


def recognises(files: Files) -> bool:
    return any(files.documents(*keys) for keys in _SIGNATURES) or _has_brush_pictures(files)


def read(files: Files) -> Export:
    """The pictures of a brush export name no image, so the JSON beside them is read in their place."""
    paths = [path for keys in _SIGNATURES for path in files.documents(*keys)] or [
        path for path in files.beside("*.json") if any(map(top_keys(files.json(path)).issuperset, _SIGNATURES))
    ]
    if not paths:
        raise DataError(
            f"{files.places[0]} has no JSON from Label Studio, and its brush pictures do not name their images. "
            "Export the project as JSON, and give that file after --masks."
        )
    uploads = {image.name: _as_uploaded(image.name) for image in files.images}
    counts = Counter(uploads.values())
    originals = {upload: name for name, upload in uploads.items() if counts[upload] == 1}
    export = files.export(entry for path in dict.fromkeys(paths) for entry in _entries(files, path, originals))
    export.lone_images = [image for image in export.lone_images if not _BRUSH_PICTURE.match(image.name)]
    if _has_brush_pictures(files):
        export.notes.append(f"The strokes are read from {paths[0]}, which the brush pictures were made from.")
    return export


def _has_brush_pictures(files: Files) -> bool:
    return any(_BRUSH_PICTURE.match(path.name) for path in files.pictures)


def _as_uploaded(name: str) -> str:
    """Label Studio stores an upload without spaces or punctuation in its name."""
    return re.sub(r"[^-\w.]", "", naming.folded(name).strip().replace(" ", "_"))


def _entries(files: Files, path: Path, originals: dict[str, str]) -> Iterator[Entry]:
    """`originals` has the images' names under those that they get as uploads."""
    content = files.json(path)
    with well_formed(path, TITLE):
        for task in {task["id"]: task for task in content}.values() if isinstance(content, list) else [content]:
            if (regions := _regions(task)) is None:  # Not yet annotated, or skipped.
                continue
            texts = (unquote(value) for value in task.get("data", task).values() if isinstance(value, str))
            if not (address := next(filter(None, map(_ADDRESS.fullmatch, texts)), None)):
                raise Malformed(f"task {task['id']} names no image")
            name = address[1].rpartition("?d=")[2]
            name = name if files.index.find(name, near=path.parent) else _UPLOAD_PREFIX.sub(r"\1", name)
            name = name if files.index.has(name) else originals.get(_as_uploaded(naming.as_path(name).name), name)
            yield Entry(name, path, partial(_mask, f"{path}, task {task['id']}", regions))


def _regions(task: dict[str, Any]) -> list[Region] | None:
    """Of several annotations, the one that is marked as ground truth, or else the latest."""
    if "data" not in task:
        lists = (value for value in task.values() if isinstance(value, list))
        regions = [region for each in lists for region in each if isinstance(region, dict)]
        return regions if task.get("annotation_id") not in (None, "") else None
    done = [each for each in task.get("annotations", task.get("completions", [])) if not each.get("was_cancelled")]
    if not done:
        return None
    chosen = max(reversed(done), key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or ""))
    by_id: dict[object, Region] = {}  # A shape and its label may be two results.
    for place, result in enumerate(chosen["result"]):
        if result.get("item_index"):
            raise Malformed(f"task {task['id']} has several images, where one is needed")
        by_id.setdefault(result.get("id", place), {}).update(result | result.get("value", {}))
    return list(by_id.values())


def _mask(place: str, regions: list[Region], image: Raster) -> Mask:
    with well_formed(place, TITLE):
        sized = next((region for region in regions if "original_width" in region), {})
        canvas = Canvas(image, sized.get("original_height"), sized.get("original_width"))
        for region in regions:
            _draw(canvas, region)
    return canvas.mask(TITLE)


def _draw(canvas: Canvas, region: Region) -> None:
    def pixels(*keys: str) -> np.ndarray:
        return np.array([region[key] for key in keys], float) * per_cent

    per_cent, degrees = np.array(canvas.size[::-1]) / 100, region.get("rotation", 0)
    label = next((value[0] for key, value in region.items() if key.endswith("labels") and value), "foreground")
    if "rle" in region:
        opacity = _unpacked(bytes(region["rle"]), 4 * canvas.size[0] * canvas.size[1]).reshape(*canvas.size, 4)[..., 3]
        canvas.patch(label, opacity > opacity.max() // 2)
    elif "imageDataURL" in region:
        picture = ImageFile(base64.b64decode(region["imageDataURL"].partition(",")[2]), "a bitmask")
        canvas.patch(label, picture.bands()[..., -1] > 127)
    elif "points" in region:
        canvas.polygon(label, np.array(region["points"], float).reshape(-1, 2) * per_cent)
    elif "radiusX" in region:
        canvas.ellipse(label, pixels("x", "y"), pixels("radiusX", "radiusY"), degrees)
    elif "height" in region:  # It turns about its first corner.
        halves = pixels("width", "height") / 2
        canvas.box(label, pixels("x", "y") + turned(halves, degrees), halves, degrees)
    elif "x" in region:
        canvas.dots(label, pixels("x", "y"))
    elif "original_width" in region:
        raise Malformed(f"the region type {region.get('type')!r} is unknown")


def _unpacked(code: bytes, count: int) -> np.ndarray:
    """A header gives the widths in bits. Each run then says whether it repeats one value, and how long it is."""
    bits, position = f"{int.from_bytes(code):0{8 * len(code)}b}", 0

    def take(width: int) -> int:
        nonlocal position
        position += width
        return int(bits[position - width : position], 2)

    if take(32) != count:
        raise Malformed("a brush stroke is for an image of another size")
    word, run_widths = take(5) + 1, [take(4) + 1 for _ in range(4)]
    values, start = np.zeros(count, np.uint8), 0
    while start < count:
        repeats, length = take(1), take(run_widths[take(2)]) + 1
        values[start : start + length] = take(word) if repeats else [take(word) for _ in range(length)]
        start += length
    return values
