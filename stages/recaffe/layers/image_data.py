"""Data layers for images: from a database, from a list of files, or from windows on files.

OpenCV is imported only by the layers that open image files.
"""

import math

import numpy as np

from recaffe.data.batches.order import Order
from recaffe.data.batches.transform import Transform
from recaffe.errors import DataError, NetError, RecaffeError, fault_list, located, shape_text
from recaffe.formats import datum
from recaffe.formats.database import open_database
from recaffe.formats.lists import names_a_file, read_list
from recaffe.formats.upgrades import TRANSFORM_FIELDS
from recaffe.layers.feeding import Batch, Feeding
from recaffe.layers.layer import Shape
from recaffe.layers.registry import register

_SMALL_BATCH_BYTES = 1 << 20
"""Raw records that add up to less are read sooner than a thread could hand them over."""


class ImageFeeding(Feeding):
    """Tops: the images after `transform_param`, and their labels."""

    image_shape: Shape
    misplaced: tuple[str, ...] = TRANSFORM_FIELDS

    def setup(self, *bottoms: Shape) -> None:
        if not self.param.source:
            raise NetError(f'needs a source in its {self.options_field}. If the caller gives the data, use "Input".')
        given = {field.name: value for field, value in self.param.ListFields() if value != field.default_value}
        if found := [name for name in self.misplaced if name in given]:
            raise NetError(
                f"has {' and '.join(found)} in {self.options_field}, where Caffe ignores such fields. "
                "Move them to transform_param, or delete them to get Caffe's numbers."
            )
        self.transform = Transform(self.spec.transform_param, self.training)
        self.open_source()

    def open_source(self) -> None:
        """Sets `runs` and `image_shape`."""
        raise NotImplementedError

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(self.batch_size, *self.image_shape), (self.batch_size,)]

    def transformed(self, samples: list[tuple[np.ndarray, int]], draws: np.random.Generator) -> Batch:
        images, labels = zip(*samples, strict=True)
        with located(self.param.source):
            return self.transform.batch(images, draws), np.array(labels, np.float32)


@register("Data", bottoms=0, tops=range(1, 3))
class Data(ImageFeeding):
    """The records of an LMDB or LevelDB, in the order of their keys."""

    def open_source(self) -> None:
        self.database = open_database(self.param.source, self.param.DB.Name(self.param.backend))
        self.runs = (len(self.database),)
        if not self.record_count:
            raise DataError(f"{self.param.source} has no records. Make the database again.")
        [(first, _)] = self.read([0])
        with located(self.param.source):
            self.image_shape = self.transform.shape(first.shape)
        if datum.parse(self.database[0]).encoded:
            self.workers = 2
        elif first.nbytes * self.batch_size < _SMALL_BATCH_BYTES:
            self.workers = 0

    def read(self, indices: list[int]) -> list[tuple[np.ndarray, int]]:
        colour, gray = self.spec.transform_param.force_color, self.spec.transform_param.force_gray
        samples: list[tuple[np.ndarray, int]] = []
        try:
            for record in self.database.views(indices):
                samples.append(datum.decode(record, colour, gray))
        except RecaffeError as error:
            raise type(error)(f"{self.param.source}, record {indices[len(samples)]}: {error}") from None
        return samples

    def batch(self, order: Order, step: int) -> Batch:
        return self.transformed(self.read(order.indices(step).tolist()), order.draws(step))


@register("ImageData", bottoms=0, tops=2)
class ImageData(ImageFeeding):
    """The image files of a list, resized to `new_height` and `new_width` if those are given."""

    workers = 2

    def open_source(self) -> None:
        if bool(self.param.new_height) != bool(self.param.new_width):
            raise NetError("has only one of new_height and new_width. Give both, or neither.")
        self.entries = read_list(self.param.source)
        self.runs, self.shuffle, self.rand_skip = (len(self.entries),), self.param.shuffle, self.param.rand_skip
        check_files(self.param.source, [entry.file(self.param.root_folder) for entry in self.entries])
        new_size = (self.param.new_height, self.param.new_width)
        if 3 * math.prod(new_size) > datum.MAX_RECORD_BYTES:
            raise NetError(f"resizes to {shape_text(new_size)}, past the limit of 2 GB an image. Make it smaller.")
        first, _ = self.read(0)
        with located(self.param.source):
            self.image_shape = self.transform.shape(first.shape)

    def read(self, index: int) -> tuple[np.ndarray, int]:
        import cv2

        from recaffe.data.images import open_image

        param, entry = self.param, self.entries[index]
        with located(f"{param.source}:{entry.line}"):
            image = open_image(entry.file(param.root_folder)).pixels(gray=not param.is_color)
        if param.new_height:
            image = cv2.resize(image, (param.new_width, param.new_height))
        return np.atleast_3d(image).transpose(2, 0, 1), entry.label

    def batch(self, order: Order, step: int) -> Batch:
        return self.transformed([self.read(index) for index in order.indices(step)], order.draws(step))


@register("WindowData", bottoms=0, tops=2)
class WindowData(ImageFeeding):
    """R-CNN's sampler: background windows, then `fg_fraction` of foreground ones, each warped to `crop_size`.

    Windows are drawn with replacement, so there is no single pass. `scale` is the one in window_data_param.
    """

    has_epochs = False
    workers = 2
    misplaced = ("mean_file", "crop_size", "mirror")

    def open_source(self) -> None:
        from recaffe.data.batches.windows import read_windows

        self.check_options()
        param, size = self.param, self.spec.transform_param.crop_size
        windows = read_windows(param.source)
        check_files(param.source, list(dict.fromkeys(param.root_folder + window.image for window in windows)))
        self.runs, self.image_shape = (len(windows),), (3, size, size)
        self.mean = self.central_mean(size)

        background_limit = min(param.bg_threshold, param.fg_threshold)
        self.foreground = [window for window in windows if window.overlap >= param.fg_threshold]
        self.background = [window for window in windows if window.overlap < background_limit]
        self.foreground_count = int(self.batch_size * np.float32(param.fg_fraction))
        if self.foreground_count and not self.foreground:
            raise DataError(f"{param.source} lacks foreground windows. Lower fg_threshold.")
        if self.foreground_count < self.batch_size and not self.background:
            raise DataError(f"{param.source} lacks background windows. Raise bg_threshold.")

    def check_options(self) -> None:
        param, transform = self.param, self.spec.transform_param
        if transform.crop_size <= 2 * param.context_pad:
            raise NetError("needs a crop_size in transform_param, of more than twice its context_pad.")
        if transform.scale != 1:
            raise NetError("has a scale in transform_param, where Caffe ignores it. Move it to window_data_param.")
        if param.crop_mode not in ("warp", "square") or not 0 <= param.fg_fraction <= 1:
            raise NetError('needs a crop_mode of "warp" or "square", and an fg_fraction from 0 to 1.')

    def central_mean(self, size: int) -> np.ndarray:
        mean = self.transform.mean
        start = (mean.shape[2] - size) // 2
        if self.spec.transform_param.mean_file and start >= 0:
            mean = mean[:, start : start + size, start : start + size]
        try:
            return np.broadcast_to(mean, self.image_shape)
        except ValueError:
            raise NetError(f"has a mean of shape {mean.shape}, which does not cover 3x{size}x{size} crops.") from None

    def batch(self, order: Order, step: int) -> Batch:
        from recaffe.data.batches.windows import warp
        from recaffe.data.images import read_image

        param, draws = self.param, order.draws(step)
        size, square = self.image_shape[1], param.crop_mode == "square"
        images, labels = (np.zeros(shape, np.float32) for shape in self.shapes())
        for index, top in enumerate(images):
            is_foreground = index >= self.batch_size - self.foreground_count
            windows = self.foreground if is_foreground else self.background
            window = windows[draws.integers(len(windows))]
            mirror = self.spec.transform_param.mirror and draws.random() < 0.5
            image = read_image(param.root_folder + window.image)
            with located(f"{param.source}: {window.image}"):
                warped, rows, columns = warp(image, window.box, size, param.context_pad, square, mirror)
            top[:, rows, columns] = (warped - self.mean[:, rows, columns]) * param.scale
            labels[index] = window.label if is_foreground else 0
        return images, labels


def check_files(source: str, paths: list[str]) -> None:
    if missing := [f"{path}: no such file" for path in paths if not names_a_file(path)]:
        faults = fault_list(missing, "Check root_folder and the list.")
        raise DataError(f"{source} lists files that are missing:\n{faults}")
