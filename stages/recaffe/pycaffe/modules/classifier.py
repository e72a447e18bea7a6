"""`caffe.Classifier`."""

from collections.abc import Sequence

import numpy as np

from recaffe.errors import DataError, NetError
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.pycaffe.modules import io
from recaffe.pycaffe.net import Net


class Classifier(Net):
    """A net with its preprocessing. Images are resized to `image_dims`, then cropped to the input's size."""

    def __init__(
        self,
        model_file: PathLike,
        pretrained_file: PathLike,
        image_dims: Sequence[int] | None = None,
        mean: np.ndarray | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, schema.TEST, weights=pretrained_file)
        if not self.inputs:
            raise NetError(f"{model_file} has no Input layer. Give the deploy net.")
        name = self.inputs[0]
        self.transformer = io.Transformer({name: self.blobs[name].shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        given = {"mean": mean, "input_scale": input_scale, "raw_scale": raw_scale, "channel_swap": channel_swap}
        for setting, value in given.items():
            if value is not None:
                getattr(self.transformer, f"set_{setting}")(name, value)
        self.crop_dims = np.array(self.blobs[name].shape[2:])
        self.image_dims = self.crop_dims if image_dims is None else image_dims

    def predict(self, inputs: Sequence[np.ndarray], oversample: bool = True) -> np.ndarray:
        """Images × classes: the mean over ten crops, or without `oversample` from the centre alone."""
        if not len(inputs):
            raise DataError("There are no images to classify. Pass a list of one or more.")
        resized = [io.resize_image(image, list(self.image_dims)) for image in inputs]
        crops = io.oversample(resized, list(self.crop_dims))
        centre, per_image = 4, 10
        name = self.inputs[0]
        batch = [
            self.transformer.preprocess(name, crop) for crop in (crops if oversample else crops[centre::per_image])
        ]
        scores = self.forward_all(None, **{name: np.array(batch)})[self.outputs[0]]
        return scores.reshape(len(resized), per_image, -1).mean(1) if oversample else scores
