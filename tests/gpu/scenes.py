"""Generated photographs, for timing."""

from dataclasses import replace

import cv2
import numpy as np

from recaffe.data.config import ClassConfig, DatasetConfig
from recaffe.data.sources import shapes
from recaffe.data.store.conversion import convert_dataset
from recaffe.data.store.mean import write_dataset_mean


def write_scenes(folder, count, size):
    """As images/ and masks/. Grain makes the JPEGs as slow to decode as a camera's."""
    rng = np.random.default_rng(0)
    grain = cv2.blur(rng.integers(40, size=(*size[::-1], 3), dtype=np.uint8), (2, 2))
    for kind in "images", "masks":
        (folder / kind).mkdir(parents=True)
    for index in range(count):
        image, mask = (cv2.resize(each, size, interpolation=cv2.INTER_NEAREST) for each in shapes.draw_scene(rng))
        cv2.imwrite(str(folder / f"images/{index}.jpg"), cv2.add(image, grain))
        cv2.imwrite(str(folder / f"masks/{index}.png"), mask)


def scenes(folder, count=40, size=(640, 480)):
    """A converted dataset."""
    write_scenes(folder, count, size)
    classes = [ClassConfig(name, [value]) for value, name in enumerate(shapes.CLASSES)]
    config = DatasetConfig("scenes", "own", str(folder), images="images", masks=["masks"], classes=classes)
    convert_dataset(replace(config, ignore=[255], val_fraction=0.03, group="none"), folder / "converted")
    write_dataset_mean(folder / "converted", folder / "converted")
    return folder / "converted"
