"""What the converter takes from a dataset of any layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from recaffe.data.overlays import Colour


@dataclass(frozen=True)
class Loaded:
    image: np.ndarray
    """As `read_image` gives it."""
    label: np.ndarray
    """H×W class indices, or the ignore label."""
    content: bytes | None = None
    """The image's file, if Caffe would decode it to `image`."""


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    split: str
    load: Callable[[], Loaded]


@dataclass(frozen=True)
class Source:
    classes: list[str]
    palette: list[Colour]
    samples: list[Sample]
    left_out: Sequence[str] = ()
    """The names of training images that are copies of held-out ones."""

    def split(self, name: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == name]
