"""What a dataset is made from. `root` and `voc_root` are paths; all other paths here are relative to `root`."""

import math
from dataclasses import dataclass, field
from typing import Any

from recaffe.errors import ConfigError, refuse_idle, suggestion

_OF_FILES = ["own", "camvid", "voc", "sbd"]
_LAYOUTS_BY_KEY = {
    "shapes": ["shapes"],
    "voc_root": ["sbd"],
    **dict.fromkeys(["images", "masks", "format", "read_as", "unpaired_as_background"], ("own",)),
    **dict.fromkeys(["split_lists", "unused_splits", "val_fraction", "group"], ("own",)),
    **dict.fromkeys(["pair_by", "image_suffix", "mask_suffix", "skip_unpaired"], ("own", "camvid")),
    **dict.fromkeys(["root", "classes", "ignore", "palettes", "blended_edges", "masks_drawn_on"], _OF_FILES),
    **dict.fromkeys(["numbers", "bands", "ranges"], _OF_FILES),
}
_CHOICES = {
    "layout": ["shapes", *_OF_FILES],
    "pair_by": ["name", "number"],
    "numbers": ["classes", "objects"],
    "palettes": ["indices", "colours"],
    "masks_drawn_on": ["upright", "stored"],
}


@dataclass
class ClassConfig:
    name: str = ""
    values: list[Any] = field(default_factory=list)
    """What stands for the class in masks: numbers, "#rrggbb" or "transparent"; in annotations, labels."""
    colour: str | None = None
    """The "#rrggbb" that pictures use. By default its colour in the masks, or else PASCAL VOC's for its index."""


@dataclass
class ShapesConfig:
    """The generated dataset."""

    train_images: int = 400
    """How many images are generated for `train`."""
    val_images: int = 60
    """How many are generated for `val`."""
    seed: int = 0
    """Decides what they show."""


@dataclass
class DatasetConfig:
    name: str = "shapes"
    """The dataset's name, which runs show."""
    layout: str = "shapes"
    """`shapes`, `camvid`, `voc`, `sbd`, or `own` for the images and masks named below."""
    root: str = ""
    """The dataset's folder. The paths below are relative to it."""
    voc_root: str = ""
    """For `sbd`: the folder of PASCAL VOC, on whose images it is scored."""
    shapes: ShapesConfig = field(default_factory=ShapesConfig)

    images: str = "."
    """The folder of images."""
    masks: list[str] = field(default_factory=list)
    """Folders of masks or annotations, files of annotations, or lists of pairs."""
    format: str = "auto"
    """The reader: `auto`, a format's name, or the path of a .py file in the workspace."""
    read_as: str = ""
    """What a format leaves open: the order of run lengths, VIA's attribute for the class, or a MATLAB variable."""
    pair_by: str = "name"
    """`name`, or `number` where an image and its mask share only the digits in their names."""
    image_suffix: str = ""
    """What the images' names end in, before the extension, and their masks' names do not."""
    mask_suffix: str = ""
    """Only masks whose names end in this, before the extension, are used."""
    skip_unpaired: bool = False
    """Leaves out images without a mask, and masks without an image."""
    unpaired_as_background: bool = False
    """An image without a mask shows only background."""

    bands: list[int] = field(default_factory=list)
    """The bands to use, numbered from 1. The first three stand for red, green and blue. By default, all."""
    ranges: list[Any] = field(default_factory=list)
    """The lowest and highest value of interest: once for all bands, or for each that is used. By default, measured."""

    split_lists: dict[str, str] = field(default_factory=dict)
    """For `train`, `val` and `test`: a file that names one image a line."""
    unused_splits: list[str] = field(default_factory=list)
    """Folders and files outside `images` and `masks` that are named for a split, and are left out on purpose."""
    val_fraction: float = 0.0
    """About this share of the images is held out, unless the files give a `val` of their own."""
    group: str = "auto"
    """What stays on one side: `auto`, `none`, a pattern in the names, a column of `masks`, or `FILE.csv:COLUMN`."""

    classes: list[ClassConfig] = field(default_factory=list)
    """For each class: its `name`, the `values` that stand for it in masks or annotations, and any `colour` for
    pictures."""
    ignore: list[Any] = field(default_factory=list)
    """Mask values that count neither in the loss nor in the scores."""
    numbers: str = "classes"
    """Whether a mask's values are `classes`, or tell `objects` of one class apart, which then all become 1."""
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
        if min(self.bands, default=1) < 1 or len(set(self.bands)) < len(self.bands):
            raise ConfigError(f"dataset.bands is {list(self.bands)}. Number the bands from 1, and name each once.")
        if not all(map(_is_range, self.ranges)):
            raise ConfigError(f"dataset.ranges is {list(self.ranges)}. Give rising pairs, such as [[0, 4095]].")

    def check_use(self) -> None:
        refuse_idle("dataset", self, "layout", _LAYOUTS_BY_KEY)


def _is_range(span: Any) -> bool:
    """Checked here, since OmegaConf would refuse whole numbers in a list of lists of floats."""
    match span:
        case [int() | float() as low, int() | float() as high]:
            return -math.inf < low < high < math.inf
    return False
