"""An image with its mask, however that is kept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recaffe.data.annotations import CocoImage, coco_mask, embedded_image, labelme_mask
from recaffe.data.images import ImageFile
from recaffe.data.masks import Mask, alignments, read_mask
from recaffe.errors import DataError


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
