"""Images whose classes differ only in their last band, and datasets of them, as conversion stores them."""

from dataclasses import asdict
from functools import partial

import cv2
import numpy as np

from recaffe.data.inputs import Bands
from recaffe.data.store.mean import write_dataset_mean
from recaffe.formats import datum
from recaffe.formats.database import write_database
from recaffe.formats.files import write_json

FIVE = Bands(5, [1, 2, 3, 4, 5], [[0, 4000]] * 3 + [[100, 3000], [500, 3500]], is_deep=True)


def first(count, is_deep=False):
    return Bands(count, list(range(1, count + 1)), [[0, 4000 if is_deep else 255]] * count, is_deep)


def scene(seed, count=5, size=(64, 64)):
    """H×W×count of 12 bits, and its label. Every band has blobs, but only the last band's are class 1."""
    rng = np.random.default_rng(seed)
    coarse = [rng.random((size[0] // 16 + 2, size[1] // 16 + 2)) for _ in range(count)]
    blobs = np.dstack([cv2.resize(each, size[::-1], interpolation=cv2.INTER_CUBIC) > 0.55 for each in coarse])
    return (1000 + 1500 * blobs + rng.integers(500, size=blobs.shape)).astype(np.uint16), blobs[..., -1].astype(
        np.uint8
    )


def converted(folder, bands=FIVE, images=8, size=(64, 64)):
    """With its mean in the same folder."""
    splits = {}
    for split, seeds in ("train", range(images)), ("val", range(1000, 1003)):
        scenes = [scene(seed, bands.count, size) for seed in seeds]
        with (
            write_database(folder / split / "images", "lmdb") as pixels,
            write_database(folder / split / "labels", "lmdb") as labels,
        ):
            for index, (values, label) in enumerate(scenes):
                channels = bands.channels(values if bands.is_deep else values >> 4, partial(np.array, dtype=np.float32))
                pixels.put(f"{index:08d}", datum.raw_record(channels.astype(np.float32 if bands.is_deep else np.uint8)))
                labels.put(f"{index:08d}", datum.raw_record(label))
        splits[split] = {
            "names": list(map(str, seeds)),
            "class_pixels": np.bincount(np.ravel([label for _, label in scenes])).tolist(),
            "ignored_pixels": 0,
            "images_with": [list(range(len(seeds)))] * 2,
        }
    facts = {"name": "bands", "classes": ["ground", "crop"], "palette": [[0, 0, 0], [20, 200, 90]], "ignore_label": 255}
    write_json(folder / "dataset.json", {**facts, "bands": asdict(bands), "splits": splits}, version=2)
    write_dataset_mean(folder, folder)
    return folder
