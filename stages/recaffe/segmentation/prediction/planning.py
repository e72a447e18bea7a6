"""Where each image's prediction goes, and that nothing of the user's is in the way."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from recaffe.data.images import Raster, TiffImage, find_images, is_tiff
from recaffe.data.images.finding import TIFF_SUFFIXES
from recaffe.data.images.geo import geo_tags, has_sidecar, is_placed
from recaffe.data.inputs import Bands
from recaffe.data.overlays import made_by_recaffe
from recaffe.errors import DataError, FormatError, OutputError, from_extra, listed, located
from recaffe.segmentation.prediction.grouping import band_files, open_images
from recaffe.segmentation.prediction.label_tiffs import is_marked_tiff
from recaffe.segmentation.prediction.probability_tiffs import PROBABILITIES_MAKER
from recaffe.segmentation.prediction.records import Records, in_the_way
from recaffe.segmentation.prediction.summaries import COCO, TABLE

SCENE_PIXELS = 100_000_000
"""A TIFF with more gives a TIFF, which can be written without holding it."""


@dataclass(frozen=True)
class Extras:
    """What is written beside the labels and the table."""

    overlays: bool = False
    probabilities: bool = False
    polygons: bool = False


@dataclass(frozen=True)
class Task:
    files: tuple[Path, ...]
    """One, or one for each band."""
    name: str
    """The first one's path below the folder that it was found in."""
    output: Path
    sidecar_of: Path | None = None
    """The image, if only a world file beside it has its coordinates."""
    is_placed: bool = False
    """Whether it has coordinates, in either way."""
    is_stack: bool = False

    @property
    def overlay(self) -> Path:
        return self.output.with_suffix(".overlay.jpg")

    @property
    def probabilities(self) -> Path:
        return self.output.with_suffix(".probabilities.tif")

    @property
    def geojson(self) -> Path:
        return self.output.with_suffix(".geojson")

    def pictures(self, extras: Extras) -> list[Path]:
        return [self.output, *[self.overlay] * extras.overlays, *[self.probabilities] * extras.probabilities]


@dataclass(frozen=True)
class Plan:
    out: Path
    tasks: list[Task]
    extras: Extras

    @property
    def documents(self) -> list[Path]:
        """The table and the polygons."""
        outlined = self.tasks if self.extras.polygons else []
        polygons = (task.geojson if task.is_placed else self.out / COCO for task in outlined)
        return [self.out / TABLE, *dict.fromkeys(polygons)]


def plan_outputs(inputs: Iterable[Path], out: Path, bands: Bands | None, extras: Extras) -> Plan:
    """For each image, `out`/<its path below its input folder>.png or .tif. Only predictions may be replaced."""
    tasks: dict[tuple[Path, ...], Task] = {}
    for image, folder in _images(inputs, out):
        name, files = band_files(image, bands)
        if files not in tasks:
            task = Task(files, (folder / files[0].name).as_posix(), out / folder / f"{name}.png")
            tasks[files] = _fitted_to_its_image(task, bands)
    plan, records = Plan(out, list(tasks.values()), extras), Records(out)
    _check_pictures(plan)
    if extras.polygons:
        _check_polygons(plan.tasks)
    for path in plan.documents:
        if path.exists() and not records.wrote(path):
            raise in_the_way(path)
    return plan


def is_prediction(path: Path) -> bool:
    if path.suffix.lower() in TIFF_SUFFIXES:
        return is_marked_tiff(path) or is_marked_tiff(path, PROBABILITIES_MAKER)
    return made_by_recaffe(path)


def _check_pictures(plan: Plan) -> None:
    originals = {file.resolve() for task in plan.tasks for file in task.files}
    claims: dict[str, Task] = {}
    for task in plan.tasks:
        for written in task.pictures(plan.extras):
            if written.exists() and (written.resolve() in originals or not is_prediction(written)):
                raise OutputError(
                    f"{written} is no earlier prediction, and would be overwritten. Choose another --out."
                )
        for claimed in *task.pictures(plan.extras), task.output.with_suffix(".*"):
            other = claims.setdefault(str(claimed).casefold(), task)  # Some file systems ignore letter case.
            if other != task:
                raise OutputError(
                    f"{other.files[0]} and {task.files[0]} would both go to {claimed}. "
                    "Rename one, or give their common folder."
                )


def _check_polygons(tasks: list[Task]) -> None:
    if stacks := [task.files[0] for task in tasks if task.is_stack]:
        raise DataError(
            f"Polygons cannot name a page of a stack, such as {listed(stacks)}. "
            "Save each page as a file of its own, or leave out --polygons."
        )
    for task in (task for task in tasks if task.is_placed):
        with located(f"{task.files[0]} has coordinates, so its polygons are GeoJSON"):
            from_extra("rasterio", "geo")
            try:
                str(task.output).encode()
            except UnicodeEncodeError:
                raise DataError("GDAL opens only paths that are UTF-8. Rename it, or its folder.") from None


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


def _fitted_to_its_image(task: Task, bands: Bands | None) -> Task:
    first, tiff = task.files[0], task.output.with_suffix(".tif")
    try:
        images = open_images(task.files, bands) if is_tiff(first) else []
    except (DataError, FormatError):  # It is reported when its turn comes.
        return task
    task = replace(task, is_placed=any(map(is_placed, images)), is_stack=len(images) > 1)
    if has_sidecar(first) and not task.is_placed:
        with located(f"{first} has its coordinates in a world file"):
            from_extra("rasterio", "geo")
        return replace(task, output=tiff, sidecar_of=first, is_placed=True)
    return replace(task, output=tiff) if task.is_stack or any(map(_outgrows_png, images)) else task


def _outgrows_png(image: Raster) -> bool:
    declares_nodata = isinstance(image, TiffImage) and image.nodata is not None
    return bool(geo_tags(image)) or declares_nodata or math.prod(image.size) > SCENE_PIXELS
