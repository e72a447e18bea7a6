"""Segmenting an image of any size. Scoring runs on the same code."""

import math
import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.data.images import read_image
from recaffe.errors import DataError, FormatError
from recaffe.formats.files import PathLike
from recaffe.layers.preprocessing import Preprocessing
from recaffe.layers.transfer import to_device
from recaffe.net.hardware import choose_device
from recaffe.net.loading import load_deployed
from recaffe.net.network import Network
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.model_folder import CARD, DEPLOY, WEIGHTS, ModelCard

Region = tuple[slice, slice]

BLOB_BUDGET = 25_000_000
"""Values in the largest blob of a window of the default size."""
USUAL_SIDE = 640
"""Images up to this size, such as PASCAL VOC's, are worth four times that budget for a single pass."""
MARGIN = 160
"""Pixels of context around the part of a window that is kept."""
ALIGNMENT = 32
"""Windows begin at multiples of the nets' coarsest stride, so their grids are those of a single pass."""


class Segmenter:
    """
    model = recaffe.Segmenter.load("artifacts/train")
    labels = model.predict("photo.jpg")
    """

    def __init__(self, net: Network, card: ModelCard, config: PredictionConfig | None = None) -> None:
        self.net, self.card, self.config = net, card, config or PredictionConfig()
        self.classes, self.palette = card.classes, card.palette
        self.window = self.config.window or self._affordable_window()
        self._preprocessing = Preprocessing(card.input, net.context.device)

    @classmethod
    def load(cls, folder: PathLike, config: PredictionConfig | None = None, device: str = "auto") -> "Segmenter":
        return cls(*load_model(folder, choose_device(device)), config)

    def predict(self, image: PathLike | np.ndarray) -> np.ndarray:
        """H×W class indices, for a file or for an H×W×3 BGR array from 0 to 255."""
        image = read_image(image) if isinstance(image, str | os.PathLike) else image
        if not isinstance(image, np.ndarray):
            raise DataError(f"The image is a {type(image).__name__}. Give a path, or a NumPy array in BGR order.")
        if image.ndim != 3 or image.shape[2] != len(self.card.mean) or not image.size:
            raise DataError(f"The image's shape is {image.shape}. Give height × width × 3, in BGR order.")
        labels = np.empty(image.shape[:2], np.uint8 if len(self.classes) <= 255 else np.uint16)
        for region, scores in self.scores(image):
            labels[region] = best_class(scores).cpu().numpy()
        return labels

    def scores(self, image: np.ndarray) -> Iterator[tuple[Region, Tensor]]:
        """Regions that cover the image once, each with its C×h×w scores, whose softmax gives the probabilities."""
        height, width = image.shape[:2]
        window = self.window if height * width > self.window**2 else max(height, width)
        alignment = math.lcm(ALIGNMENT, self.card.size_multiple)
        for rows, columns in product(spans(height, window, alignment), spans(width, window, alignment)):
            (seen_rows, kept_rows), (seen_columns, kept_columns) = rows, columns
            scores = self._averaged(image[seen_rows, seen_columns])
            kept = scores[:, _within(kept_rows, seen_rows), _within(kept_columns, seen_columns)]
            yield (kept_rows, kept_columns), kept

    @torch.no_grad()
    def _averaged(self, image: np.ndarray) -> Tensor:
        pixels = np.require(image, np.uint8 if image.dtype == np.uint8 else np.float32, ["C", "W"])
        x = self._preprocessing.centred(to_device(pixels, self.net.context.device)[None].permute(0, 3, 1, 2))
        views = list(product(self.config.scales, [[], [3]] if self.config.flip else [[]]))
        if views == [(1, [])]:
            return self._forward(x)[0]
        total = x.new_zeros(())
        for scale, flipped in views:
            scaled = _resized(x, [max(round(side * scale), 1) for side in x.shape[2:]])
            total = total + _resized(self._forward(scaled.flip(flipped)).flip(flipped), x.shape[2:]).softmax(1)
        return total[0].clamp_(min=1e-30).log_()

    def _forward(self, x: Tensor) -> Tensor:
        return self._preprocessing.through(lambda padded: self.net.compute({"data": padded}, ["score"])["score"], x)

    def _affordable_window(self) -> int:
        for side in range(2048, 256, -128):
            shapes = self.net.graph.shapes({self.net.value("data"): self.card.input.shape(1, side, side)})
            budget = BLOB_BUDGET if side > USUAL_SIDE else 4 * BLOB_BUDGET
            if max(map(math.prod, shapes.values())) * max(1, *self.config.scales) ** 2 <= budget:
                return side
        return 256


@torch.inference_mode(False)  # Its tensors have no version, by which folded weights are kept fresh.
def load_model(folder: PathLike, device: torch.device) -> tuple[Network, ModelCard]:
    card, deploy = ModelCard.read(folder), Path(folder, DEPLOY)
    net = load_deployed(deploy, Path(folder, WEIGHTS), device)
    if (channels := net.shapes[net.value("score")][1]) != len(card.classes):
        raise FormatError(
            f"{deploy} scores {channels} classes, but {CARD} names {len(card.classes)}. Restore the folder's own files."
        )
    return net, card


def best_class(scores: Tensor) -> Tensor:
    """Ties go to the lowest index. `max` is several times quicker than `argmax` along the first axis."""
    return scores.max(0).indices


def spans(length: int, window: int, alignment: int) -> list[tuple[slice, slice]]:
    """Along one axis, what each window sees and what is kept of it. The windows are as even as alignment allows."""
    if length <= window:
        return [(slice(0, length), slice(0, length))]
    margin = max(min(MARGIN, window // 4) // alignment, 1) * alignment
    most = max((window - 2 * margin) // alignment, 1) * alignment
    step = math.ceil(length / math.ceil(length / most) / alignment) * alignment
    return [
        (slice(max(start - margin, 0), min(start + step + margin, length)), slice(start, min(start + step, length)))
        for start in range(0, length, step)
    ]


def _within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _resized(x: Tensor, size: "list[int] | torch.Size") -> Tensor:
    return x if list(x.shape[2:]) == list(size) else F.interpolate(x, list(size), mode="bilinear", antialias=True)
