"""Segmenting an image of any size. Scoring runs on the same code."""

import math
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.data.dataset import ignore_label_for
from recaffe.data.images import Window
from recaffe.errors import ConfigError, FormatError, listed
from recaffe.formats.files import PathLike
from recaffe.layers.preprocessing import Preprocessing
from recaffe.layers.transfer import to_device
from recaffe.net.hardware import choose_device, choose_precision, computing_in
from recaffe.net.loading import load_deployed
from recaffe.net.network import Network
from recaffe.segmentation.config import PREDICTION_PRECISIONS, PredictionConfig
from recaffe.segmentation.model_folder import CARD, DEPLOY, WEIGHTS, ModelCard
from recaffe.segmentation.prediction.pieces import Piece, whole
from recaffe.segmentation.prediction.sources import HELD_VALUES, Given, Source, sources_of
from recaffe.segmentation.prediction.windows import Span, enlarged, grid, within

BLOB_BUDGET = 25_000_000
"""Values in the largest blob of a window of the default size."""
USUAL_SIDE = 640
"""Images up to this size, such as PASCAL VOC's, are worth four times that budget for a single pass."""
STRIP = 32
"""So many rows of a model with a downscale are enlarged at once. All would take as much memory as many windows."""

Detail = Literal["labels", "confidence", "probabilities"]
"""How much a piece holds. Each includes those before it."""

_NET_LOCKS: WeakKeyDictionary[Network, threading.Lock] = WeakKeyDictionary()
"""A pass fills a net's caches of plans and packed weights, so threads take turns. A lock within a Segmenter would not
cover two that share a net, and could not be copied."""


class Segmenter:
    """
    model = recaffe.Segmenter.load("artifacts/train")
    labels = model.predict("photo.jpg")

    Several threads may use one Segmenter at once.
    """

    folder: Path | None = None
    """That it was loaded from."""
    precision = torch.float32

    def __init__(self, net: Network, card: ModelCard, config: PredictionConfig | None = None) -> None:
        self.net, self.card, self.config = net, card, config or PredictionConfig()
        self.classes, self.palette = card.classes, card.palette
        self.ignore_label = ignore_label_for(len(card.classes))
        self.window = self.config.window or self._affordable_window()
        self._preprocessing = Preprocessing(card.input, net.context.device)

    @classmethod
    def load(
        cls, folder: PathLike, config: PredictionConfig | None = None, device: str = "auto", precision: str = "float32"
    ) -> "Segmenter":
        """The precision `fast` is bfloat16 where the hardware has it and the images have 8 bits."""
        if precision not in PREDICTION_PRECISIONS:
            raise ConfigError(f'The precision is "{precision}". Choose {" or ".join(PREDICTION_PRECISIONS)}.')
        model = cls(*load_model(folder, choose_device(device)), config)
        model.folder = Path(folder).absolute()
        if precision == "fast" and not (model.card.bands and model.card.bands.is_deep):
            model.precision = choose_precision("auto", model.net.context.device)
        return model

    def __repr__(self) -> str:
        takes = f"bands {self.card.bands}" if self.card.bands else "photographs"
        settings = [f"window {self.window}", *["flip"] * self.config.flip]
        if self.precision != torch.float32:
            settings.append("bfloat16")
        if self.card.downscale > 1:
            settings.append(f"downscale {self.card.downscale}")
        if list(self.config.scales) != [1]:
            settings.append(f"scales {list(self.config.scales)}")
        return (
            f"<Segmenter of {takes} into {len(self.classes)} classes ({listed(self.classes, 12)}), "
            f"on {self.net.context.device}, {', '.join(settings)}>"
        )

    def predict(self, image: Given) -> np.ndarray:
        """H×W class indices, with `ignore_label` where the image has no data. A stack gives pages×H×W.

        `image` is a path, a PIL image or an array. For a model of photographs, an array is H×W×3 BGR from 0 to 255.
        For a model of bands, it has them on its last axis, in the file's order and units.
        """
        pages = [whole(self.pieces(source)) for source in sources_of(image, self.card.bands)]
        return np.stack(pages) if pages[1:] else pages[0]

    def probabilities(self, image: Given) -> np.ndarray:
        """C×H×W float32, in the order of `classes`, with NaN where there is no data. A stack gives pages×C×H×W.

        `image` is what `predict` takes.
        """
        pages = []
        for source in sources_of(image, self.card.bands):
            pages.append(page := np.empty((len(self.classes), *source.size), np.float32))
            for piece in self.pieces(source, "probabilities"):
                page[:, *piece.region] = piece.probabilities
        return np.stack(pages) if pages[1:] else pages[0]

    def score(self, images: PathLike | Sequence[Given], masks: Any = None, **flags: Any) -> dict[str, Any]:
        """What metrics.json has for one split.

        `images` and `masks` are paths, and `flags` those of `recaffe score`, such as `split="test"`. Or they are two
        lists: of what `predict` takes, and of H×W class indices with `ignore_label`.
        """
        from recaffe.segmentation.scoring.direct import scores_of  # Scoring is built on this module.

        return scores_of(self, images, masks, flags)

    def labels(self, channels: np.ndarray) -> np.ndarray:
        """H×W class indices, for an image as conversion stores it."""
        return whole(self.pieces(Source.held(channels)))

    def scores(self, channels: np.ndarray) -> Iterator[tuple[Window, Tensor]]:
        """Regions that cover a stored image once, each with its C×h×w scores, whose softmax gives the probabilities."""
        for rows, columns in product(*self.grid(channels.shape[:2])):
            for strip, scores in self._kept_scores(channels[rows.seen, columns.seen], rows, columns):
                yield (strip, columns.kept), scores

    def grid(self, size: tuple[int, ...]) -> tuple[list[Span], list[Span]]:
        """The windows for an image of this size, down and across."""
        factor = self.card.downscale
        shrunk = grid(tuple(math.ceil(side / factor) for side in size), self.window, self.card.size_multiple)
        down, across = (
            [enlarged(span, factor, side) for span in axis] for axis, side in zip(shrunk, size, strict=True)
        )
        return down, across

    def pieces(self, source: Source, detail: Detail = "labels") -> Iterator[Piece]:
        for rows, columns, channels, missing in self._windows(source):
            kept = within(rows.kept, rows.seen), within(columns.kept, columns.seen)
            size, gaps = channels[kept].shape[:2], None if missing is None else missing[kept]
            if gaps is not None and gaps.all():
                best, *measures = self._unknown(size, detail)
            else:
                strips = [_verdict(scores, detail) for _, scores in self._kept_scores(channels, rows, columns)]
                best, *measures = (
                    map(partial(np.concatenate, axis=-2), zip(*strips, strict=True)) if strips[1:] else strips[0]
                )
                if gaps is not None:
                    best[gaps] = self.ignore_label
                    for measure in measures:
                        measure[..., gaps] = np.nan
            labels = best.astype(np.min_scalar_type(self.ignore_label), order="C")
            yield Piece((rows.kept, columns.kept), channels[kept], labels, *measures)

    def _unknown(self, size: tuple[int, ...], detail: Detail) -> list[np.ndarray]:
        """The verdict on a window that has no data. It takes no memory."""
        nan = np.float32("nan")
        shapes = {"labels": [], "confidence": [size], "probabilities": [size, (len(self.classes), *size)]}[detail]
        return [
            np.broadcast_to(self.ignore_label, size),
            *(np.broadcast_to(nan, shape) for shape in shapes),
        ]

    def _windows(self, source: Source) -> Iterator[tuple[Span, Span, np.ndarray, np.ndarray | None]]:
        """Neighbours are read together, since a TIFF in strips is decoded from edge to edge for any part of a row."""
        down, across = self.grid(source.size)
        together = max(HELD_VALUES // self._values_read(self.window), 1)
        for rows, first in product(down, range(0, len(across), together)):
            group = across[first : first + together]
            block = slice(group[0].seen.start, group[-1].seen.stop)
            held = Source.held(*source.read((rows.seen, block)))
            for columns in group:
                yield rows, columns, *held.read((slice(None), within(columns.seen, block)))

    def _kept_scores(self, seen: np.ndarray, rows: Span, columns: Span) -> Iterator[tuple[slice, Tensor]]:
        """Strips of the window's kept part, each with its rows in the image."""
        scores, factor, across = self._averaged(seen), self.card.downscale, within(columns.kept, columns.seen)
        height = STRIP * factor if factor > 1 else rows.kept.stop
        for top in range(rows.kept.start, rows.kept.stop, height):
            strip = slice(top, min(top + height, rows.kept.stop))
            down = within(strip, rows.seen)
            first = max(down.start // factor - 1, 0)  # Interpolation reaches one row further each way.
            [large] = self._preprocessing.enlarged(scores[None, :, first : math.ceil(down.stop / factor) + 1])
            yield strip, large[:, down.start - first * factor : down.stop - first * factor, across]

    @torch.no_grad()
    def _averaged(self, image: np.ndarray) -> Tensor:
        pixels = np.require(image, np.uint8 if image.dtype == np.uint8 else np.float32, ["C", "W"])
        x = self._preprocessing.centred(to_device(pixels, self.net.context.device)[None].permute(0, 3, 1, 2))
        x = self._preprocessing.shrunk(x)
        views = list(product(self.config.scales, [[], [3]] if self.config.flip else [[]]))
        if views == [(1, [])]:
            return self._forward(x)[0]
        total = x.new_zeros(())
        for scale, flipped in views:
            scaled = _resized(x, [max(round(side * scale), 1) for side in x.shape[2:]])
            total = total + _resized(self._forward(scaled.flip(flipped)).flip(flipped), x.shape[2:]).softmax(1)
        return total[0].clamp_(min=1e-30).log_()

    def _forward(self, x: Tensor) -> Tensor:
        def scores_of(padded: Tensor) -> Tensor:
            with _NET_LOCKS.setdefault(self.net, threading.Lock()), computing_in(self.precision, padded.device):
                return self.net.compute({"data": padded}, ["score"])["score"].float()

        return self._preprocessing.through(scores_of, x)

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
        return (side * self.card.downscale) ** 2 * max(
            len(self.card.mean), self.card.bands.count if self.card.bands else 0
        )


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


def _verdict(scores: Tensor, detail: Detail) -> list[np.ndarray]:
    """The labels, and then as much of their confidence and all probabilities as `detail` asks for."""
    highest, best = scores.max(0)
    parts = [best]
    if detail != "labels":
        odds = (scores - highest).clamp_(min=-60).exp_()  # Underflow is ten times slower.
        parts.append(confidence := odds.sum(0).reciprocal_())
        if detail == "probabilities":
            parts.append(odds.mul_(confidence))
    return [part.cpu().numpy() for part in parts]


def _resized(x: Tensor, size: "list[int] | torch.Size") -> Tensor:
    return x if list(x.shape[2:]) == list(size) else F.interpolate(x, list(size), mode="bilinear", antialias=True)
