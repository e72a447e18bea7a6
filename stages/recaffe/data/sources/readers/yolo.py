"""YOLO segmentation: a text file of polygons for each image, and the classes and splits in data.yaml."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from recaffe.data.dataset import SPLITS
from recaffe.data.images import Raster
from recaffe.data.sources import naming
from recaffe.data.sources.canvas import Canvas, label_value
from recaffe.data.sources.export import Export, Files, Found, Malformed, head_of, well_formed
from recaffe.data.sources.masks import IGNORE, Mask, Named
from recaffe.data.sources.pairing import pair_by_name, pair_up
from recaffe.errors import DataError, FormatError
from recaffe.formats.files import read_bytes, read_text
from recaffe.formats.lists import numbered_lines

TITLE = "YOLO"

_SHAPE = re.compile(r"\d+(\.0*)?(\s+-?[01](\.\d*)?(e-?\d+)?){4,}")
_NUMBERS = re.compile(r"\d+(\.0*)?([ \t]+[-.\de]+){4,}")
_NAMES_KEY = re.compile(rb"(^|[\r\n]|\xbf)names\s*:")
_NAME_LISTS = ("classes.txt", "obj.names")
_SAMPLED_FILES = 200


def recognises(files: Files) -> bool:
    """Lines of other numbers, such as pixels, count only where nothing else could be the labels."""
    lines = list(_some_lines(_label_files(files)))
    return any(map(_SHAPE.match, lines)) or (any(map(_NUMBERS.match, lines)) and not pair_up(files).pairs)


def read(files: Files) -> Export:
    """As Ultralytics has it, an image without a file shows only background, if others in its folder have one."""
    labels, description = _label_files(files), _description(files)
    if not any(len(line.split()) > 5 for path in labels for _, line in numbered_lines(path)):
        raise DataError(
            f"{files.places[0]} has only boxes in its .txt files, and no polygons. "
            "Export it for segmentation, not for detection."
        )
    settings = _settings(description) if description else {}
    with well_formed(description, TITLE):
        given = settings.get("names", {})
        entries = given.items() if isinstance(given, dict) else enumerate(given)
        names = {int(number): str(label_value(name)) for number, name in entries}

    export = pair_by_name(files, files.images, labels)
    labelled = {pair.image.parent for pair in export.pairs}
    if not export.lone_masks:  # Otherwise a misnamed file may be the one that an image lacks.
        export.pairs += [files.pair(image, image) for image in export.lone_images if image.parent in labelled]
    export.lone_images = files.unpaired(export.pairs)
    splits = dict(_splits(files, description, settings)) if description else {}
    export.pairs = [
        replace(
            pair,
            split=splits.get(pair.image, pair.split),
            draw=partial(_mask, pair.mask if pair.mask in labels else None, names),
            also=(description,) if description else (),
        )
        for pair in export.pairs
    ]
    export.names = [Named(names[number]) for number in sorted(names)]
    if not names:
        export.notes.append("The classes are numbered, as no data.yaml has `names`, and there is no classes.txt.")
    return export


def _label_files(files: Files) -> Found:
    def is_label(path: Path) -> bool:
        return path.name.lower() not in _NAME_LISTS and not re.match("readme|licen[cs]e", path.name, re.IGNORECASE)

    found = files.annotations(".txt").items()
    folders = {image.parent for image in files.images} if found else set()
    return {
        path: below
        for path, below in found
        if is_label(path) and not naming.split_named(path.stem)
        if not files.shares_folder or path.parent in folders or naming.folder_says_mask(below)
    }


def _some_lines(labels: Found) -> Iterator[str]:
    for path in islice((path for path in labels if path.stat().st_size), _SAMPLED_FILES):
        yield head_of(path).strip()


def _description(files: Files) -> Path | None:
    found = [*files.labels(".yaml", ".yml"), *files.beside("*.y*ml")]
    described = sorted({path for path in found if _NAMES_KEY.search(read_bytes(path))})
    preferred = [path for path in described if path.stem in ("data", "dataset")] or described
    if len({str(_settings(path).get("names")) for path in preferred}) > 1:
        raise DataError(f"{preferred[0]} and {preferred[1]} name other classes. Give one export at a time.")
    lists = (path for name in _NAME_LISTS for path in (*files.labels(name), *files.beside(name)))
    return preferred[0] if preferred else next(lists, None)


def _settings(path: Path) -> dict[str, Any]:
    if path.name.lower() in _NAME_LISTS:
        return {"names": [line for _, line in numbered_lines(path)]}
    try:
        settings = yaml.load(read_text(path), yaml.BaseLoader)  # So that "no" and "010" stay text.
    except yaml.YAMLError as error:
        raise FormatError(f"{path} is not valid YAML ({' '.join(str(error).split())}). Mend it.") from None
    with well_formed(path, TITLE):
        if "kpt_shape" in settings:
            raise DataError(f"{path} describes poses. Export the dataset for segmentation.")
        if not isinstance(settings["names"], list | dict):
            raise Malformed("`names` is not a list")
        if settings.get("nc") and int(settings["nc"]) != len(settings["names"]):  # A lost name shifts the rest.
            raise Malformed(f"`nc` is {settings['nc']}, and `names` has {len(settings['names'])}")
    return settings


def _splits(files: Files, description: Path, settings: dict[str, Any]) -> Iterator[tuple[Path, str]]:
    """An image that several splits name, as when `val` repeats `train`, counts in the first."""
    for split in reversed(SPLITS):
        entries = settings.get(split) or []
        for entry in [entries] if isinstance(entries, str) else entries:
            parts = [part for part in naming.as_path(str(entry)).parts if part not in ("..", "/")]
            # The path is often one of its author's machine.
            tails = (description.parent.joinpath(*parts[start:]) for start in range(len(parts)))
            place = next((tail for tail in tails if tail.exists()), None)
            if place and place.is_file():
                named = (files.index.find(line, split=split) for _, line in numbered_lines(place))
                yield from ((image, split) for image in named if image)
            elif place:
                yield from ((image, split) for image in files.images if image.is_relative_to(place))


def _mask(path: Path | None, names: dict[int, str], image: Raster) -> Mask:
    canvas = Canvas(image, *image.size)  # The points are shares of the sides, so they fit any size.
    for number, line in numbered_lines(path) if path else ():
        with well_formed(f"{path}:{number}", TITLE):
            index, *numbers = map(float, line.split())
            if len(numbers) < 4 or len(numbers) % 2 or not index.is_integer():
                raise Malformed("a line needs a class's number, and then x and y from 0 to 1 for each point")
            if not (largest := np.abs(numbers).max()) < 1.5:
                raise Malformed(
                    f"it holds {largest:g}, where x and y go from 0 to 1. Divide pixels by the image's sides"
                )
            if names and index not in names:
                raise Malformed(f"the class {index:g} has no name")
            points = np.reshape(numbers, (-1, 2)) * canvas.size[::-1]
            if len(points) == 2:  # A box: something is there, but not known to the pixel.
                canvas.box(IGNORE, points[0], points[1] / 2)
            else:
                canvas.polygon(names.get(int(index), f"class_{index:g}"), points)
    return canvas.mask(TITLE, has_depth=False)
