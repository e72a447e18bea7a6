"""A dataset before conversion: its pairs of files, and the samples that the converter takes from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recaffe.data.images import ImageFile
from recaffe.data.overlays import Colour
from recaffe.data.sources.annotations import CocoImage, coco_mask, embedded_image, labelme_mask
from recaffe.data.sources.masks import Mask, alignments, read_mask
from recaffe.errors import DataError
from recaffe.formats.files import content_digest


@dataclass(frozen=True, slots=True)
class Pair:
    name: str
    split: str
    image: Path
    """The same as `mask` for an image that a LabelMe file embeds."""
    mask: Path
    coco: CocoImage | None = None

    def read(self) -> tuple[ImageFile, Mask, dict[str, np.ndarray]]:
        """The image's file, the mask, and the one or two ways in which it can lie on the image."""
        image = embedded_image(self.mask) if self.image == self.mask else ImageFile.read(self.image)
        if self.coco:
            mask = coco_mask(self.mask, self.coco, image.size)
        elif self.mask.suffix.lower() == ".json":
            mask = labelme_mask(self.mask, image.size)
        else:
            mask = read_mask(self.mask)
        ways = alignments(mask, image)
        if not ways:
            image_size, mask_size = (f"{width}×{height}" for height, width in (image.size, mask.regions.shape))
            raise DataError(
                f"{self.image} is {image_size}, but its mask {self.mask} is {mask_size}. Give them one size."
            )
        return image, mask, ways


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


def training_copies_of_val(pairs: list[Pair]) -> set[Path]:
    """The training images whose file equals one in `val`; none if that would leave nothing to train on.

    A split by name would train on one copy, and score on the other.
    """
    train, val = ([pair.image for pair in pairs if pair.split == split] for split in ("train", "val"))
    shared_sizes = set(map(_size, train)).intersection(map(_size, val))
    held_out = {content_digest(path) for path in val if _size(path) in shared_sizes}
    copies = {path for path in train if _size(path) in shared_sizes and content_digest(path) in held_out}
    return set() if copies.issuperset(train) else copies


def _size(path: Path) -> int:
    """A link that leads nowhere is reported when it is read."""
    return path.stat().st_size if path.exists() else 0
