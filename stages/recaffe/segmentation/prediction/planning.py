"""Where each image's prediction goes, and that nothing of the user's is in the way."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from recaffe.data.images import Raster, TiffImage, find_images, is_tiff
from recaffe.data.images.finding import TIFF_SUFFIXES
from recaffe.data.images.geo import geo_tags, has_sidecar, is_placed
from recaffe.data.inputs import Bands
from recaffe.data.overlays import made_by_recaffe
from recaffe.errors import DataError, FormatError, OutputError, from_extra, located
from recaffe.segmentation.prediction.grouping import band_files, open_images
from recaffe.segmentation.prediction.label_tiffs import is_label_tiff

OVERLAY_SUFFIX = ".overlay.jpg"
SCENE_PIXELS = 100_000_000
"""A TIFF with more gives a TIFF, which can be written without holding it."""


@dataclass(frozen=True)
class Task:
    files: tuple[Path, ...]
    """One, or one for each band."""
    output: Path
    sidecar_of: Path | None = None
    """The image, if only a world file beside it has its coordinates."""

    @property
    def overlay(self) -> Path:
        return self.output.with_suffix(OVERLAY_SUFFIX)


def plan_outputs(inputs: Iterable[Path], out: Path, bands: Bands | None, overlays: bool = False) -> list[Task]:
    """For each image, `out`/<its path below its input folder>.png or .tif. Only predictions may be replaced."""
    tasks: dict[tuple[Path, ...], Task] = {}
    for image, folder in _images(inputs, out):
        name, files = band_files(image, bands)
        if files not in tasks:
            tasks[files] = _task(files, out / folder / f"{name}.png", bands)
    originals = {file.resolve() for files in tasks for file in files}
    claims: dict[str, Task] = {}
    for task in tasks.values():
        for written in [task.output, task.overlay] if overlays else [task.output]:
            if written.exists() and (written.resolve() in originals or not is_prediction(written)):
                raise OutputError(
                    f"{written} is no earlier prediction, and would be overwritten. Choose another --out."
                )
        other = claims.setdefault(str(task.overlay).casefold(), task)  # Some file systems ignore letter case.
        if other != task:
            shared = task.output if task.output.suffix == other.output.suffix else task.output.with_suffix(".*")
            raise OutputError(
                f"{other.files[0]} and {task.files[0]} would both go to {shared}. "
                "Rename one, or give their common folder."
            )
    return list(tasks.values())


def is_prediction(path: Path) -> bool:
    return is_label_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else made_by_recaffe(path)


def _images(inputs: Iterable[Path], out: Path) -> Iterator[tuple[Path, Path]]:
    """Each image with its folder below its input. Earlier predictions inside an input folder are left out."""
    out = out.resolve()
    for given in inputs:
        if given.is_file():
            yield given, Path()
            continue
        found = [path for path in find_images(given) if not (out in path.resolve().parents and is_prediction(path))]
        if not found:
            raise DataError(f"{given} holds no images. Give image files, or folders of them.")
        yield from ((image, image.parent.relative_to(given)) for image in found)


def _task(files: tuple[Path, ...], png: Path, bands: Bands | None) -> Task:
    try:
        images = open_images(files, bands) if is_tiff(files[0]) else []
    except (DataError, FormatError):  # It is reported when its turn comes.
        return Task(files, png)
    if has_sidecar(files[0]) and not any(map(is_placed, images)):
        with located(f"{files[0]} has its coordinates in a world file"):
            from_extra("rasterio", "geo")
        return Task(files, png.with_suffix(".tif"), files[0])
    return Task(files, png.with_suffix(".tif") if images[1:] or any(map(_outgrows_png, images)) else png)


def _outgrows_png(image: Raster) -> bool:
    declares_nodata = isinstance(image, TiffImage) and image.nodata is not None
    return bool(geo_tags(image)) or declares_nodata or math.prod(image.size) > SCENE_PIXELS
