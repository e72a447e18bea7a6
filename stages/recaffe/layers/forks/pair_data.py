"""Data layers that read a list of images and their label images. OpenCV is imported only when one is built."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recaffe.data.batches.order import Order
from recaffe.data.batches.transform import Transform
from recaffe.errors import DataError, NetError, fault_list, located, shape_text
from recaffe.formats import schema
from recaffe.formats.lists import numbered_lines
from recaffe.layers.feeding import Batch, Feeding
from recaffe.layers.image_data import check_files
from recaffe.layers.layer import Shape
from recaffe.layers.registry import register

Pair = tuple[np.ndarray, np.ndarray]
"""An H×W×C image and its H×W label."""


class PairFeeding(Feeding):
    """Tops: N×C×H×W images, less the mean and scaled, and their N×1×H×W labels."""

    workers = 2
    columns = 2
    """Of the list."""
    crop: tuple[int, int]
    """Zeros for none."""
    mirror: bool
    crops_at_random: bool

    def setup(self, *bottoms: Shape) -> None:
        param, given = self.param, self.spec.transform_param
        if not param.source:
            raise NetError(f"needs a source in its {self.options_field}.")
        if bool(param.new_height) != bool(param.new_width):
            raise NetError("has only one of new_height and new_width. Give both, or neither.")
        self.crop = given.crop_height or given.crop_size, given.crop_width or given.crop_size
        self.mirror, self.crops_at_random = given.mirror, self.training
        kept = {"mean_file": given.mean_file or None, "mean_value": given.mean_value, "scale": given.scale}
        self.transform = Transform(schema.TransformationParameter(**kept), self.training)
        self.configure()
        if bool(self.crop[0]) != bool(self.crop[1]):
            raise NetError("has only one of crop_height and crop_width. Give both, or neither.")
        self.entries = self._entries()
        self.runs, self.shuffle, self.rand_skip = (len(self.entries),), param.shuffle, param.rand_skip
        first = self._assembled([0], np.random.default_rng(0))
        self.top_shapes = [(self.batch_size, *array.shape[1:]) for array in first]

    def configure(self) -> None:
        """Changes what `setup` has made of the usual options."""

    def label_files(self) -> bool:
        """Whether the list's second column names files."""
        return True

    def _entries(self) -> list[tuple[int, list[str]]]:
        source = self.param.source
        entries = [(number, line.split()) for number, line in numbered_lines(source)]
        if not entries:
            raise DataError(f"{source} is empty. List an image and its label on each line.")
        if faults := [f"{source}:{line}: {len(words)} fields" for line, words in entries if len(words) != self.columns]:
            raise DataError(fault_list(faults, f"Write {self.columns} on each line, with no spaces in the paths."))
        files = (word for _, words in entries for word in words[: 1 + self.label_files()])
        check_files(source, [self.param.root_folder + file for file in files])
        return entries

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return self.top_shapes

    def batch(self, order: Order, step: int) -> Batch:
        return self._assembled(order.indices(step).tolist(), order.draws(step))

    def _assembled(self, indices: Sequence[int], draws: np.random.Generator) -> Batch:
        samples = []
        for line, words in map(self.entries.__getitem__, indices):
            with located(f"{self.param.source}:{line}"):
                image, label = self._read(words)
                size = np.minimum(label.shape, self.crop) if all(self.crop) else label.shape
                image, label = self._placed(self.changed(image, label, draws), draws)
                samples.append((image.transpose(2, 0, 1), self.finished(label)[None], np.reshape(size, (1, 1, 2))))
        images, labels, sizes = zip(*samples, strict=True)
        with located(self.param.source):
            return self.transform.batch(images, draws), np.array(labels, np.float32), np.array(sizes, np.float32)

    def _read(self, words: list[str]) -> Pair:
        from recaffe.data.images import open_image

        param = self.param
        image = np.atleast_3d(open_image(param.root_folder + words[0]).pixels(gray=not param.is_color))
        label = self.label(words[1:], image.shape[:2])
        if param.new_height:
            return self.resized(image, label, (param.new_height, param.new_width))
        if label.shape != image.shape[:2]:
            raise DataError(f"the image is {shape_text(image.shape[:2])}, and its label {shape_text(label.shape)}.")
        return image, label

    def label(self, words: list[str], size: Shape) -> np.ndarray:
        """Of a palette PNG, its indices. The forks read the colours' brightness, which means nothing."""
        from recaffe.data.sources.masks import read_mask

        mask = read_mask(Path(self.param.root_folder + words[0]))
        if not all(isinstance(value, int) for value in mask.values):
            raise DataError(f"{words[0]} has colours, where class numbers belong. `recaffe init` takes such masks.")
        return np.array(mask.values, np.float32)[mask.regions]

    def resized(self, image: np.ndarray, label: np.ndarray, size: Shape) -> Pair:
        import cv2

        nearest = cv2.resize(label, size[::-1], interpolation=cv2.INTER_NEAREST)
        return np.atleast_3d(cv2.resize(image, size[::-1])), nearest

    def changed(self, image: np.ndarray, label: np.ndarray, draws: np.random.Generator) -> Pair:
        """Before the crop."""
        return image, label

    def finished(self, label: np.ndarray) -> np.ndarray:
        return label

    def _placed(self, pair: Pair, draws: np.random.Generator) -> Pair:
        image, label = pair
        if all(self.crop):
            slack = np.subtract(label.shape, self.crop)
            if slack.min() < 0:
                raise DataError(f"the image is {shape_text(label.shape)}, and the crop {shape_text(self.crop)}.")
            top, left = draws.integers(slack + 1) if self.crops_at_random else slack // 2
            image, label = (x[top : top + self.crop[0], left : left + self.crop[1]] for x in pair)
        return (image[:, ::-1], label[:, ::-1]) if self.mirror and draws.random() < 0.5 else (image, label)


@register("DenseImageData", bottoms=0, tops=2)
class DenseImageData(PairFeeding):
    """SegNet's and ENet's. Its mirror and crop are its own options, and are random in TEST too."""

    def configure(self) -> None:
        param = self.param
        if self.mirror or any(self.crop):
            raise NetError("has a mirror or a crop in transform_param. Move it to dense_image_data_param.")
        self.crop, self.mirror, self.crops_at_random = (param.crop_height, param.crop_width), param.mirror, True
        if not param.label_divide_factor:
            raise NetError("has label_divide_factor 0. Make it 1 or more.")

    def finished(self, label: np.ndarray) -> np.ndarray:
        size = tuple(max(side // self.param.label_divide_factor, 1) for side in label.shape)
        return label if size == label.shape else self.resized(label, label, size)[1]


@register("ImageSegData", bottoms=0, tops=range(2, 4), options="image_data_param")
class ImageSegData(PairFeeding):
    """DeepLab's and PSPNet's. It pads what is smaller than the crop. A third top has the sizes before that."""

    def configure(self) -> None:
        if self.spec.transform_param.mean_file:
            raise NetError("has a mean_file, which cannot pad an image. Give mean_value instead.")
        self.columns = 1 if self.param.label_type == schema.ImageDataParameter.NONE else 2

    def label_files(self) -> bool:
        """Some forks default to labels that are numbers, and some to files. So without a word, the list tells."""
        if self.param.HasField("label_type"):
            return self.param.label_type == schema.ImageDataParameter.PIXEL
        return not numbered_lines(self.param.source)[0][1].split()[-1].isdecimal()

    def _entries(self) -> list[tuple[int, list[str]]]:
        entries = super()._entries()
        self._has_files = self.label_files()
        return entries

    def label(self, words: list[str], size: Shape) -> np.ndarray:
        if self._has_files:
            return super().label(words, size)
        if words and not words[0].isdecimal():
            raise DataError(f'the label "{words[0]}" is not a number. If it is a file, set label_type: PIXEL.')
        return np.full(size, int(words[0]) if words else self.param.ignore_label, np.float32)

    def changed(self, image: np.ndarray, label: np.ndarray, draws: np.random.Generator) -> Pair:
        if factors := self.spec.transform_param.scale_factors:
            factor = np.float32(factors[draws.integers(len(factors))])
            image, label = self.resized(image, label, tuple(max(int(side * factor), 1) for side in label.shape))
        lacking = [(0, max(wanted - side, 0)) for wanted, side in zip(self.crop, label.shape, strict=True)]
        mean = self.transform.mean.ravel()
        if len(mean) in (1, image.shape[2]):  # Otherwise the transform refuses it.
            image = np.pad(image - mean, [*lacking, (0, 0)]) + mean
        return image, np.pad(label, lacking, constant_values=self.param.ignore_label)


@register("ImageLabelmapData", bottoms=0, tops=2, options="image_data_param")
class ImageLabelmapData(PairFeeding):
    """HED's. A label is 1 where its picture is at least half bright."""

    def label(self, words: list[str], size: Shape) -> np.ndarray:
        from recaffe.data.images import open_image

        return np.atleast_3d(open_image(self.param.root_folder + words[0]).pixels(gray=True))[..., 0]

    def resized(self, image: np.ndarray, label: np.ndarray, size: Shape) -> Pair:
        return super().resized(image, label, size)[0], super().resized(label, label, size)[0][..., 0]

    def finished(self, label: np.ndarray) -> np.ndarray:
        return label >= 128
