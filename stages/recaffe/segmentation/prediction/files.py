"""Predicting many files."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from tqdm import tqdm

from recaffe.data.images import Raster
from recaffe.data.inputs import Bands
from recaffe.errors import DataError, FormatError
from recaffe.segmentation.prediction.grouping import open_images
from recaffe.segmentation.prediction.pieces import Piece
from recaffe.segmentation.prediction.planning import Plan, Task
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.prediction.sources import Source, is_small
from recaffe.segmentation.prediction.summaries import summarising
from recaffe.segmentation.prediction.writing import Writer


def predict_files(model: Segmenter, plan: Plan) -> None:
    """An image that cannot be used does not stop the rest: the error comes last.

    A thread reads and writes small images beside the net. A large one has the memory to itself.
    """
    tasks, extras, writer = plan.tasks, plan.extras, Writer(model, plan)
    read, failures = partial(_read, bands=model.card.bands), []
    pieces = partial(model.pieces, detail="probabilities" if extras.probabilities else "confidence")
    held_planes = len(model.classes) if extras.probabilities else 0
    with summarising(writer.records, extras.polygons), ThreadPoolExecutor(1) as helper:
        reading: Future | None = None
        writing: Future | None = None
        for index, task in enumerate(tqdm(tasks, "Predicting", unit="image", disable=None)):
            ahead, reading = reading, None
            needs_gdal = task.sidecar_of or (task.is_placed and extras.polygons)  # Which may find fault with the image.
            try:
                images, sources = ahead.result() if ahead else read(task)
                if is_small(images, held_planes) and not needs_gdal:
                    reading = helper.submit(read, tasks[index + 1]) if index + 1 < len(tasks) else None
                    pages = [list(pieces(source)) for source in sources]
                    if writing:
                        writing.result()
                    writing = helper.submit(writer.write, task, images, pages)
                else:  # This thread can use the memory that the net has freed; another would ask for more.
                    writer.write(task, images, (_with_progress(pieces(source), source) for source in sources))
            except (DataError, FormatError) as error:
                failures.append(str(error))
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


def _with_progress(pieces: Iterable[Piece], source: Source) -> Iterator[Piece]:
    with tqdm(total=math.prod(source.size), unit="pixel", unit_scale=True, leave=False, delay=2, disable=None) as bar:
        for piece in pieces:
            bar.update(piece.labels.size)
            yield piece
