"""Segmenting an image of any size. Scoring runs on the same code."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.data.dataset import ignore_label_for
from recaffe.data.images import Window
from recaffe.errors import FormatError
from recaffe.formats.files import PathLike
from recaffe.layers.preprocessing import Preprocessing
from recaffe.layers.transfer import to_device
from recaffe.net.hardware import choose_device
from recaffe.net.loading import load_deployed
from recaffe.net.network import Network
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.model_folder import CARD, DEPLOY, WEIGHTS, ModelCard
from recaffe.segmentation.prediction.pieces import Piece, whole
from recaffe.segmentation.prediction.sources import HELD_VALUES, Given, Source, sources_of
from recaffe.segmentation.prediction.windows import Span, grid, within

BLOB_BUDGET = 25_000_000
"""Values in the largest blob of a window of the default size."""
USUAL_SIDE = 640
"""Images up to this size, such as PASCAL VOC's, are worth four times that budget for a single pass."""


class Segmenter:
    """
    model = recaffe.Segmenter.load("artifacts/train")
    labels = model.predict("photo.jpg")
    """

    def __init__(self, net: Network, card: ModelCard, config: PredictionConfig | None = None) -> None:
        self.net, self.card, self.config = net, card, config or PredictionConfig()
        self.classes, self.palette = card.classes, card.palette
        self.ignore_label = ignore_label_for(len(card.classes))
        self.window = self.config.window or self._affordable_window()
        self._preprocessing = Preprocessing(card.input, net.context.device)

    @classmethod
    def load(cls, folder: PathLike, config: PredictionConfig | None = None, device: str = "auto") -> "Segmenter":
        return cls(*load_model(folder, choose_device(device)), config)

    def predict(self, image: Given) -> np.ndarray:
        """H×W class indices, with `ignore_label` where the image has no data. A stack gives pages×H×W.

        `image` is a path, a PIL image or an array. For a model of photographs, an array is H×W×3 BGR from 0 to 255.
        For a model of bands, it has them on its last axis, in the file's order and units.
        """
        pages = [whole(self.pieces(source)) for source in sources_of(image, self.card.bands)]
        return np.stack(pages) if pages[1:] else pages[0]

    def labels(self, channels: np.ndarray) -> np.ndarray:
        """H×W class indices, for an image as conversion stores it."""
        return whole(self.pieces(Source.held(channels)))

    def scores(self, channels: np.ndarray) -> Iterator[tuple[Window, Tensor]]:
        """Regions that cover a stored image once, each with its C×h×w scores, whose softmax gives the probabilities."""
        for rows, columns in product(*grid(channels.shape[:2], self.window, self.card.size_multiple)):
            yield (rows.kept, columns.kept), self._kept_scores(channels[rows.seen, columns.seen], rows, columns)

    def pieces(self, source: Source) -> Iterator[Piece]:
        for rows, columns, channels, missing in self._windows(source):
            kept = within(rows.kept, rows.seen), within(columns.kept, columns.seen)
            labels = np.full(channels[kept].shape[:2], self.ignore_label, np.min_scalar_type(self.ignore_label))
            if missing is None or not missing[kept].all():
                best = best_class(self._kept_scores(channels, rows, columns)).cpu().numpy()
                np.copyto(labels, best, "unsafe", True if missing is None else ~missing[kept])
            yield Piece((rows.kept, columns.kept), channels[kept], labels)

    def _windows(self, source: Source) -> Iterator[tuple[Span, Span, np.ndarray, np.ndarray | None]]:
        """Neighbours are read together, since a TIFF in strips is decoded from edge to edge for any part of a row."""
        down, across = grid(source.size, self.window, self.card.size_multiple)
        together = max(HELD_VALUES // self._values_read(self.window), 1)
        for rows, first in product(down, range(0, len(across), together)):
            group = across[first : first + together]
            block = slice(group[0].seen.start, group[-1].seen.stop)
            held = Source.held(*source.read((rows.seen, block)))
            for columns in group:
                yield rows, columns, *held.read((slice(None), within(columns.seen, block)))

    def _kept_scores(self, seen: np.ndarray, rows: Span, columns: Span) -> Tensor:
        return self._averaged(seen)[:, within(rows.kept, rows.seen), within(columns.kept, columns.seen)]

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
            largest = max(map(math.prod, shapes.values())) * max(1, *self.config.scales) ** 2
            if max(largest, self._values_read(side)) <= budget:
                return side
        return 256

    def _values_read(self, side: int) -> int:
        """For one window. A file may have far more bands than the model picks."""
        return side**2 * max(len(self.card.mean), self.card.bands.count if self.card.bands else 0)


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


def _resized(x: Tensor, size: "list[int] | torch.Size") -> Tensor:
    return x if list(x.shape[2:]) == list(size) else F.interpolate(x, list(size), mode="bilinear", antialias=True)
