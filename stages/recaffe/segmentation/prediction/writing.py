"""All the files that are made from one image's pieces, in one pass over them."""

from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np

from recaffe.data.images import Raster, TiffImage, Window, open_image
from recaffe.data.overlays import made_by_recaffe, write_label_png, write_picture
from recaffe.segmentation.prediction.coco import drawn_classes, write_outlines
from recaffe.segmentation.prediction.geojson import write_geojson
from recaffe.segmentation.prediction.label_tiffs import is_marked_tiff, write_label_tiff
from recaffe.segmentation.prediction.pieces import Overview, Piece, strips, whole
from recaffe.segmentation.prediction.planning import Plan, Task
from recaffe.segmentation.prediction.probability_tiffs import PROBABILITIES_MAKER, probability_tiff
from recaffe.segmentation.prediction.records import Record, Records, discard
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.prediction.tallies import Tally

OVERLAY_SIDES = {".png": 65_000, ".tif": 4096}
"""The longest side of the overlay for each kind of output. The first is about JPEG's limit."""


class Writer:
    def __init__(self, model: Segmenter, plan: Plan) -> None:
        self._model, self._extras, self.records = model, plan.extras, Records(plan.out)
        self._inputs = {file.resolve() for task in plan.tasks for file in task.files}

    def write(self, task: Task, images: list[Raster], pages: Iterable[Iterable[Piece]]) -> None:
        model, extras, sizes = self._model, self._extras, [image.size for image in images]
        tallies = [Tally.empty(len(model.classes)) for _ in images]
        pages = (tally.counting(pieces) for tally, pieces in zip(tallies, pages, strict=True))
        if extras.overlays:
            overview = Overview(sizes, model.palette, OVERLAY_SIDES[task.output.suffix])
            pages = (overview.drawing(number, pieces) for number, pieces in enumerate(pages))
        labels = None
        with ExitStack() as stack:
            if extras.probabilities:
                grids = list(map(model.grid, sizes))
                tiles = stack.enter_context(
                    probability_tiff(task.probabilities, images, grids, model.classes, task.sidecar_of)
                )
                pages = (tiles.storing(number, pieces) for number, pieces in enumerate(pages))
            if task.output.suffix == ".png":
                [labels] = map(whole, pages)
                write_label_png(task.output, labels, model.palette, model.classes)
            else:
                write_label_tiff(task.output, images, map(strips, pages), model.palette, task.sidecar_of, model.classes)
        self._remove_outdated(task)
        if extras.overlays:
            write_picture(task.overlay, overview.picture)

        prediction, for_coco = task.output.relative_to(self.records.out), extras.polygons and not task.is_placed
        self.records.add(Record(task.name, prediction.as_posix(), list(sizes[0]), model.classes, tallies, for_coco))
        if extras.polygons:
            self._write_polygons(task, sizes[0], labels, tallies[0])

    def _write_polygons(self, task: Task, size: tuple[int, int], labels: np.ndarray | None, tally: Tally) -> None:
        drawn = {label: name for label, name in drawn_classes(self._model.classes).items() if tally.pixels[label]}
        if task.is_placed:
            with self.records.writing(task.geojson) as partial:
                write_geojson(partial, task.output, drawn, task.files[0])
            return

        def read(window: Window) -> np.ndarray:
            if labels is not None:
                return labels[window]
            tiff = open_image(task.output)
            assert isinstance(tiff, TiffImage)
            return tiff.numbers(window)[..., 0]

        write_outlines(self.records.outlines_of(task.output), size, read, list(drawn))

    def _remove_outdated(self, task: Task) -> None:
        """What was made from the prediction that has just been replaced."""
        self.records.withdraw(task.geojson)
        discard(self.records.outlines_of(task.output))
        outdated = []
        if not self._extras.overlays and made_by_recaffe(task.overlay):
            outdated.append(task.overlay)
        if not self._extras.probabilities and is_marked_tiff(task.probabilities, PROBABILITIES_MAKER):
            outdated.append(task.probabilities)
        for path in outdated:
            if path.resolve() not in self._inputs:
                discard(path)
