"""What a model takes. One description serves training, prediction and export."""

from collections.abc import Sequence
from dataclasses import dataclass

CHANNELS = 3
"""Of the images that conversion stores: blue, green and red, from 0 to 255."""


@dataclass(frozen=True)
class InputDescription:
    mean: Sequence[float]
    """It is taken off each pixel."""
    size_multiple: int = 1
    """The net takes only heights and widths that this divides, so images are padded below and on the right."""

    def padded(self, side: int) -> int:
        return (side + self.size_multiple - 1) // self.size_multiple * self.size_multiple

    def shape(self, batch: int, height: int, width: int) -> tuple[int, int, int, int]:
        return batch, len(self.mean), height, width
