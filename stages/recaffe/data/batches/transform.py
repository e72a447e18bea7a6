"""Caffe's transform_param: subtract the mean, crop, mirror, scale."""

from collections.abc import Sequence

import numpy as np

from recaffe.errors import DataError, NetError, shape_text
from recaffe.formats import schema
from recaffe.formats.blobs import Shape, read_blob


class Transform:
    """Crops are random in training and central in testing. As in Caffe, mirrors are random in both."""

    def __init__(self, param: schema.TransformationParameter, training: bool) -> None:
        if param.mean_file and param.mean_value:
            raise NetError("has both mean_file and mean_value. Keep one.")
        if param.force_color and param.force_gray:
            raise NetError("has both force_color and force_gray. Keep one.")
        self.param, self.training = param, training
        if param.mean_file:
            mean = np.atleast_3d(read_blob(param.mean_file))
            self.mean = mean.reshape(-1, *mean.shape[-2:])
        else:
            self.mean = np.array(param.mean_value or [0], np.float32).reshape(-1, 1, 1)

    def shape(self, image: Shape) -> Shape:
        """What becomes of a C×H×W image."""
        channels, height, width = image
        crop = self.param.crop_size
        if self.param.mean_file and self.mean.shape != image:
            raise DataError(
                f"the image is {shape_text(image)}, but the mean {self.param.mean_file} is "
                f"{shape_text(self.mean.shape)}. Compute the mean of these images, or use mean_value."
            )
        if len(self.mean) not in (1, channels):
            raise DataError(
                f"the image is {shape_text(image)}, for {len(self.mean)} mean values. Give one per channel."
            )
        if crop > min(height, width):
            raise DataError(
                f"the image is {shape_text(image)}, and crop_size is {crop}. Crop less, or resize the images."
            )
        return (channels, crop, crop) if crop else image

    def batch(self, images: Sequence[np.ndarray], draws: np.random.Generator) -> np.ndarray:
        """N×C×H×W floats."""
        shapes = {self.shape(shape) for shape in {image.shape for image in images}}
        if len(shapes) > 1:
            found = " and ".join(sorted(map(shape_text, shapes)))
            raise DataError(f"one batch has images of {found}. Resize or crop them, or use a batch_size of 1.")
        if self.param.crop_size or self.param.mirror:
            batch = np.empty((len(images), *shapes.pop()), np.float32)
            for image, top, chances in zip(images, batch, draws.random((len(images), 3)), strict=True):
                self._place(image, top, chances)
        else:
            batch = np.array(images, np.float32)
            if self.param.mean_file or self.param.mean_value:
                batch -= self.mean
        if self.param.scale != 1:
            batch *= self.param.scale
        return batch

    def _place(self, image: np.ndarray, top: np.ndarray, chances: np.ndarray) -> None:
        cuts = [slice(None)]
        for size, kept, chance in zip(image.shape[1:], top.shape[1:], chances, strict=False):
            start = int(chance * (size - kept + 1)) if self.training else (size - kept) // 2
            cuts.append(slice(start, start + kept))
        columns = slice(None, None, -1 if self.param.mirror and chances[2] < 0.5 else 1)
        top[...] = image[tuple(cuts)][..., columns]
        top -= self.mean[tuple(cuts)][..., columns] if self.param.mean_file else self.mean
