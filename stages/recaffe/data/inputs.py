"""What a model takes. One description serves training, prediction and export."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

CHANNELS = 3
"""Of photographs: blue, green and red, from 0 to 255."""


@dataclass(frozen=True)
class Bands:
    """For images that are no photographs: how a file's bands become channels from 0 to 255."""

    count: int
    """In each file."""
    picked: list[int]
    """Numbered from 1. The first three stand for red, green and blue."""
    ranges: list[list[float]]
    """For each of those, the values that become 0 and 255."""
    is_deep: bool
    """Whether the files have more than 8 bits."""

    @property
    def order(self) -> list[int]:
        """The channels, as positions in `picked`: a lone band thrice, and otherwise blue first, as in Caffe."""
        count = len(self.picked)
        return [0] * CHANNELS if count == 1 else [0, 1] if count == 2 else [2, 1, 0, *range(3, count)]

    def channels(self, bands: Any, as_array: Any) -> Any:
        """From an array or a tensor that has the file's bands on its last axis. `as_array` makes one from a list."""
        low, high = (as_array([self.ranges[place][end] for place in self.order]) for end in (0, 1))
        chosen = bands[..., [self.picked[place] - 1 for place in self.order]]
        return ((chosen - low) * (255 / (high - low))).clip(0, 255)

    def __str__(self) -> str:
        ranges = (f" ({low:g} to {high:g})" if self.is_deep else "" for low, high in self.ranges)
        listed = ", ".join(f"{band}{span}" for band, span in zip(self.picked, ranges, strict=True))
        return f"{listed} of {self.count}"


@dataclass(frozen=True)
class InputDescription:
    mean: Sequence[float]
    """It is taken off each pixel."""
    size_multiple: int = 1
    """The net takes only heights and widths that this divides, so images are padded below and on the right."""
    bands: Bands | None = None
    """None for photographs."""
    downscale: int = 1
    """The net sees the mean of each square of this side, and its scores are enlarged again."""

    @property
    def ranges(self) -> list[list[float]]:
        """For each band of an input, the values between which the model tells any apart."""
        if not self.bands:
            return [[0, 255]] * len(self.mean)
        picked = dict(zip(self.bands.picked, self.bands.ranges, strict=True))
        return [picked.get(band, [0, 0]) for band in range(1, self.bands.count + 1)]

    def padded(self, side: int) -> int:
        return (side + self.size_multiple - 1) // self.size_multiple * self.size_multiple

    def shape(self, batch: int, height: int, width: int) -> tuple[int, int, int, int]:
        return batch, len(self.mean), height, width
