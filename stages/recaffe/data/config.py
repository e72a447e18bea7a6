"""What a dataset is made from. `root` and `voc_root` are paths; all other paths here are relative to `root`."""

from dataclasses import dataclass, field
from typing import Any

from recaffe.errors import ConfigError, refuse_idle, suggestion

_OF_FILES = ["own", "camvid", "voc", "sbd"]
_LAYOUTS_BY_KEY = {
    "shapes": ["shapes"],
    "voc_root": ["sbd"],
    **dict.fromkeys(["images", "masks", "split_lists", "val_fraction"], ("own",)),
    **dict.fromkeys(["pair_by", "image_suffix", "mask_suffix", "skip_unpaired"], ("own", "camvid")),
    **dict.fromkeys(["root", "classes", "ignore", "palettes", "blended_edges", "masks_drawn_on"], _OF_FILES),
}
_CHOICES = {
    "layout": ["shapes", *_OF_FILES],
    "pair_by": ["name", "number"],
    "palettes": ["indices", "colours"],
    "masks_drawn_on": ["upright", "stored"],
}


@dataclass
class ClassConfig:
    name: str = ""
    values: list[Any] = field(default_factory=list)
    """What stands for the class in masks: numbers, "#rrggbb" or "transparent"; in LabelMe and COCO files, labels."""
    colour: str | None = None
    """The "#rrggbb" that pictures use. By default its colour in the masks, or else PASCAL VOC's for its index."""


@dataclass
class ShapesConfig:
    """The generated dataset."""

    train_images: int = 400
    val_images: int = 60
    seed: int = 0


@dataclass
class DatasetConfig:
    name: str = "shapes"
    layout: str = "shapes"
    """`shapes`, `camvid`, `voc`, `sbd`, or `own` for the images and masks named below."""
    root: str = ""
    voc_root: str = ""
    """For `sbd`, which is scored on images of PASCAL VOC."""
    shapes: ShapesConfig = field(default_factory=ShapesConfig)

    images: str = "."
    masks: list[str] = field(default_factory=list)
    """Folders of masks or LabelMe files, COCO files, or lists of pairs."""
    pair_by: str = "name"
    """`name`, or `number` where an image and its mask share only the digits in their names."""
    image_suffix: str = ""
    mask_suffix: str = ""
    """Only masks whose names end in this, before the extension, are used."""
    skip_unpaired: bool = False

    split_lists: dict[str, str] = field(default_factory=dict)
    """For `train`, `val` and `test`: a file that names one image a line."""
    val_fraction: float = 0.0
    """A training image goes to `val` if the hash of its name, from 0 to 1, is below this."""

    classes: list[ClassConfig] = field(default_factory=list)
    ignore: list[Any] = field(default_factory=list)
    """Mask values that count neither in the loss nor in the scores."""
    palettes: str = "indices"
    """Whether a palette PNG's `indices` or its `colours` are its values."""
    blended_edges: bool = False
    """Gives pixels that JPEG or anti-aliasing has blended to the nearest class around them."""
    masks_drawn_on: str | None = None
    """Where EXIF turns an image and the sizes cannot tell: the `upright` image, or its pixels as `stored`."""

    def __post_init__(self) -> None:
        for key, known in _CHOICES.items():
            if (value := getattr(self, key)) not in (*known, None):
                raise ConfigError(f'dataset.{key} is "{value}". {suggestion(value, known)}')
        if not 0 <= self.val_fraction < 1:
            raise ConfigError(f"dataset.val_fraction is {self.val_fraction}. Give a fraction from 0 to below 1.")

    def check_use(self) -> None:
        refuse_idle("dataset", self, "layout", _LAYOUTS_BY_KEY)
