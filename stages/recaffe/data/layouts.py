"""Where each kind of dataset keeps its images and masks."""

from functools import partial
from pathlib import Path

import numpy as np

from recaffe.data import shapes
from recaffe.data.config import DatasetConfig
from recaffe.data.overlays import voc_colour
from recaffe.data.samples import Loaded, Sample, Source


def source_files(config: DatasetConfig) -> list[Path]:
    return []


def open_source(config: DatasetConfig) -> Source:
    def load(*seed: int) -> Loaded:
        return Loaded(*shapes.draw_scene(np.random.default_rng(seed)))

    counts = {"train": config.shapes.train_images, "val": config.shapes.val_images}
    samples = [
        Sample(f"{split}-{index:04d}", split, partial(load, config.shapes.seed, stream, index))
        for stream, (split, count) in enumerate(counts.items())
        for index in range(count)
    ]
    return Source(list(shapes.CLASSES), [voc_colour(index) for index in range(len(shapes.CLASSES))], samples)
