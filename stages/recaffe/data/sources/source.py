"""A dataset before conversion: its pairs of files, and the samples that the converter takes from them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from recaffe.data.images import Raster, open_image
from recaffe.data.inputs import Bands
from recaffe.data.overlays import Colour
from recaffe.data.sources.masks import Mask, alignments, read_mask
from recaffe.errors import DataError


@dataclass(frozen=True, slots=True)
class Pair:
    name: str
    split: str
    image: Path
    mask: Path
    draw: Callable[[Raster], Mask] | None = None
    """Makes the label for the opened image, where `mask` is not simply a picture of it."""
    open: Callable[[], Raster] | None = None
    """Where `image` is not simply one image."""
    also: tuple[Path, ...] = ()
    """Any other files that `draw` and `open` read."""
    part: str = ""
    """For a page or a block, the ending that it adds to its file's name."""

    def opened(self) -> Raster:
        return self.open() if self.open else open_image(self.image)

    def drawn(self, image: Raster) -> Mask:
        return self.draw(image) if self.draw else read_mask(self.mask)

    def read(self) -> tuple[Raster, Mask, dict[str, np.ndarray]]:
        """The image, the mask, and the one or two ways in which it can lie on the image."""
        image = self.opened()
        mask = self.drawn(image)
        if not (ways := alignments(mask, image)):
            raise self.misfit(image.size, mask.regions.shape)
        return image, mask, ways

    def aligned(self, drawn_on: str | None) -> tuple[Raster, Mask]:
        image, mask, ways = self.read()
        if len(ways) > 1 and drawn_on is None:
            raise DataError(
                f"EXIF turns {self.image}, and its mask fits both ways. Set --masks-drawn-on (masks_drawn_on in the "
                "config) to upright if it was drawn on the image as viewers show it, or else to stored."
            )
        return image, replace(mask, regions=ways.get(drawn_on or "", next(iter(ways.values()))), upright=True)

    def misfit(self, image_size: tuple[int, ...], mask_size: tuple[int, ...]) -> DataError:
        image, mask = (f"{width}×{height}" for height, width in (image_size, mask_size))
        return DataError(f"{self.image} is {image}, but its mask {self.mask} is {mask}. Give them one size.")

    @property
    def place(self) -> str:
        """The mask, for a message. One file may hold the labels of many images."""
        return f"{self.mask} (for {self.name})" if self.draw else str(self.mask)


@dataclass(frozen=True)
class Loaded:
    decode: Callable[[], np.ndarray]
    label: np.ndarray
    """H×W class indices, or the ignore label."""
    content: bytes | None = None
    """The image's file, if Caffe would decode it to `image`."""

    @cached_property
    def image(self) -> np.ndarray:
        """H×W×C from 0 to 255."""
        return self.decode()


@dataclass(frozen=True, slots=True)
class Measures:
    """All that the split and the audit keep of one image and its label."""

    classes: np.ndarray
    pixels: np.ndarray
    area: int
    digest: bytes

    @classmethod
    def of(cls, image: np.ndarray, label: np.ndarray, class_count: int) -> "Measures":
        counts = np.bincount(label.ravel())[:class_count]
        classes = np.flatnonzero(counts)
        digest = hashlib.sha1(np.ascontiguousarray(image).data, usedforsecurity=False).digest()
        return cls(classes, counts[classes], label.size, digest)


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    split: str
    load: Callable[[], Loaded]
    measures: Measures
    group: int
    """Images that belong together have the same."""


@dataclass(frozen=True)
class Source:
    classes: list[str]
    palette: list[Colour]
    samples: list[Sample]
    bands: Bands | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def split(self, name: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == name]
