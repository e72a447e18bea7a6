"""Predicting many files, and writing the results."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from tqdm import tqdm

from recaffe.data.images import Raster
from recaffe.data.inputs import Bands
from recaffe.data.overlays import Palette, made_by_recaffe, write_label_png, write_picture
from recaffe.errors import DataError, FormatError
from recaffe.segmentation.prediction.grouping import open_images
from recaffe.segmentation.prediction.label_tiffs import write_label_tiff
from recaffe.segmentation.prediction.pieces import Overview, Piece, strips, whole
from recaffe.segmentation.prediction.planning import Task
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.prediction.sources import Source, is_small

OVERLAY_SIDES = {".png": 65_000, ".tif": 4096}
"""The longest side of the overlay for each kind of output. The first is about JPEG's limit."""


def predict_files(model: Segmenter, tasks: Sequence[Task], overlays: bool = False) -> None:
    """An image that cannot be used does not stop the rest: the error comes last.

    A thread reads and writes small images beside the net. A large one has the memory to itself.
    """
    read, failures = partial(_read, bands=model.card.bands), []
    write = partial(_write, palette=model.palette, overlays=overlays)
    inputs = {file for task in tasks for file in task.files}
    with ThreadPoolExecutor(1) as helper:
        reading: Future | None = None
        writing: Future | None = None
        for index, task in enumerate(tqdm(tasks, "Predicting", unit="image", disable=None)):
            ahead, reading = reading, None
            try:
                images, sources = ahead.result() if ahead else read(task)
                if is_small(images) and not task.sidecar_of:
                    reading = helper.submit(read, tasks[index + 1]) if index + 1 < len(tasks) else None
                    pages = [list(model.pieces(source)) for source in sources]
                    if writing:
                        writing.result()
                    writing = helper.submit(write, task, images, pages)
                else:  # This thread can use the memory that the net has freed; another would ask for more.
                    write(task, images, (_with_progress(model.pieces(source), source) for source in sources))
            except (DataError, FormatError) as error:
                failures.append(str(error))
                continue
            # It shows the prediction that has been replaced.
            if not overlays and task.overlay not in inputs and made_by_recaffe(task.overlay):
                task.overlay.unlink()
        if writing:
            writing.result()
    if failures:
        done = f"{len(failures)} of {len(tasks)} images could not be read; the others are done."
        raise DataError("\n  ".join([done, *failures]))


def _read(task: Task, bands: Bands | None) -> tuple[list[Raster], Iterable[Source]]:
    """Only small images are read at once."""
    images = open_images(task.files, bands)
    if task.sidecar_of and images[0].orientation != 1:
        raise DataError(
            f"{task.sidecar_of} is turned by its EXIF tag, which its world file knows nothing of. Remove either."
        )
    sources = (Source.of(image, bands) for image in images)
    return images, list(sources) if is_small(images) else sources


def _write(
    task: Task, images: list[Raster], pages: Iterable[Iterable[Piece]], palette: Palette, overlays: bool
) -> None:
    if overlays:
        overview = Overview([image.size for image in images], palette, OVERLAY_SIDES[task.output.suffix])
        pages = (overview.drawing(number, pieces) for number, pieces in enumerate(pages))
    if task.output.suffix == ".png":
        [labels] = map(whole, pages)
        write_label_png(task.output, labels, palette)
    else:
        write_label_tiff(task.output, images, map(strips, pages), palette, task.sidecar_of)
    if overlays:
        write_picture(task.overlay, overview.picture)


def _with_progress(pieces: Iterable[Piece], source: Source) -> Iterator[Piece]:
    with tqdm(total=math.prod(source.size), unit="pixel", unit_scale=True, leave=False, delay=2, disable=None) as bar:
        for piece in pieces:
            bar.update(piece.labels.size)
            yield piece
