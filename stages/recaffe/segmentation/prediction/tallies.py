"""Each image's area per class and its confidence, and the table of them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recaffe.segmentation.prediction.pieces import Piece


@dataclass
class Tally:
    """Of one image or page, for each class."""

    pixels: list[int]
    confidence: list[float]
    """Summed over those pixels."""

    @classmethod
    def empty(cls, classes: int) -> "Tally":
        return cls([0] * classes, [0.0] * classes)

    def counting(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Counts the pieces as they pass. Only runs go to `bincount`, which is slow, and labels have few."""
        classes = len(self.pixels)
        for piece in pieces:
            assert piece.confidence is not None
            labels = piece.labels.ravel()
            is_start = np.append(True, labels[1:] != labels[:-1])
            is_start[:: piece.labels.shape[1]] = True  # Sums in float32 stay short, and so exact enough.
            starts = np.flatnonzero(is_start)
            lengths, sums = np.diff(starts, append=labels.size), np.add.reduceat(piece.confidence.ravel(), starts)
            pixels, confidence = (np.bincount(labels[starts], each, classes)[:classes] for each in (lengths, sums))
            self.pixels = (self.pixels + pixels.astype(np.int64)).tolist()
            self.confidence = (self.confidence + confidence).tolist()
            yield piece

    @property
    def mean_confidence(self) -> float:
        return _mean(sum(self.confidence), sum(self.pixels))

    def columns(self, classes: Sequence[str]) -> dict[str, object]:
        """No class's name can give another column's title."""
        each = list(zip(classes, self.pixels, self.confidence, strict=True))
        return {
            "confidence": self.mean_confidence,
            "pixels": sum(self.pixels),
            **{f"pixels: {name}": pixels for name, pixels, _ in each},
            **{f"confidence: {name}": _mean(total, pixels) for name, pixels, total in each},
        }


def _mean(total: float, count: int) -> float:
    return total / count if count else math.nan
