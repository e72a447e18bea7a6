"""How many times smaller the net should see the images. A crop of a large photograph shows too little of an object."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from recaffe.data.config import DatasetConfig
from recaffe.data.parallel import ordered_map
from recaffe.data.sources.class_table import ClassTable
from recaffe.data.sources.source import Pair

LEAST_WIDTH, LEAST_MEAN_WIDTH = 2, 8
"""Pixels that the thinnest class keeps, and that the classes keep in their harmonic mean. An outline that is off by a
pixel costs a class's IU the inverse of its width, so that mean tells what it costs the mean IU."""
LEAST_SIDE = 320
"""Pixels that an image's shorter side keeps."""
OBJECT_SPAN = 160
"""An object that spans no more pixels than this fits into a crop with some of its surroundings."""
MOST = 8
"""Masks cannot show whether the classes differ only in a texture, which shrinking blurs."""
SAMPLED_MASKS = 24


@dataclass(frozen=True)
class Sizes:
    """Of each class that the masks hold, in pixels."""

    widths: dict[str, float]
    """Twice its area over the length of its outline, which for a line is its width."""
    spans: dict[str, float]
    """The median of its regions' longer sides, where each counts by its area."""


@dataclass(frozen=True)
class Scale:
    downscale: int
    reason: str


def choose_scale(pairs: Sequence[Pair], config: DatasetConfig, typical_size: tuple[int, int]) -> Scale:
    if (by_image := min(typical_size) // LEAST_SIDE) < 2:
        return Scale(1, "the images are small")
    table = ClassTable(config)
    sampled = pairs[:: math.ceil(len(pairs) / SAMPLED_MASKS)]
    labels = ordered_map(lambda pair: table.label(pair.aligned(config.masks_drawn_on)[1]), sampled)
    return scale_for(measure(labels, table.names), by_image)


def scale_for(sizes: Sizes, by_image: int) -> Scale:
    limits = [Scale(by_image, f"any more would leave the images under {LEAST_SIDE} pixels")]
    if sizes.widths:
        thinnest = min(sizes.widths, key=sizes.widths.__getitem__)
        width = sizes.widths[thinnest]
        by_width = min(width / LEAST_WIDTH, statistics.harmonic_mean(sizes.widths.values()) / LEAST_MEAN_WIDTH)
        limits.append(Scale(max(int(by_width), 1), f'"{thinnest}" is about {width:.0f} pixels wide'))
        # The class with the most to span is the ground on which the objects lie.
        *objects, ground = sorted(sizes.spans, key=sizes.spans.__getitem__)
        largest = objects[-1] if objects else ground
        span = sizes.spans[largest]
        limits.append(Scale(math.ceil(span / OBJECT_SPAN), f'"{largest}" spans about {span:.0f} pixels'))
    limits.append(Scale(MOST, "any more could blur textures that tell the classes apart"))
    return min(limits, key=lambda limit: limit.downscale)


def measure(labels: Iterable[np.ndarray], classes: Sequence[str]) -> Sizes:
    count = len(classes)
    areas, outlines = np.zeros((2, count))
    regions: dict[int, list[np.ndarray]] = {}
    for label in labels:
        pixels = np.bincount(label.ravel(), minlength=count)[:count]
        areas += pixels
        for a, b in (label[1:], label[:-1]), (label[:, 1:], label[:, :-1]):
            differs = a != b
            outlines += np.bincount(np.append(a[differs], b[differs]), minlength=count)[:count]
        step = math.ceil(max(label.shape) / 1024)  # Large objects show as well in every few pixels.
        for index in np.flatnonzero(pixels):
            boxes = cv2.connectedComponentsWithStats((label[::step, ::step] == int(index)).view(np.uint8))[2][1:]
            sides = step * boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
            regions.setdefault(int(index), []).append(np.column_stack([sides, boxes[:, cv2.CC_STAT_AREA]]))
    outlined = [index for index in regions if outlines[index]]
    return Sizes(
        {classes[index]: float(2 * areas[index] / outlines[index]) for index in outlined},
        {classes[index]: _weighted_median(np.vstack(regions[index])) for index in outlined},
    )


def _weighted_median(rows: np.ndarray) -> float:
    return float(np.quantile(rows[:, 0], 0.5, weights=rows[:, 1], method="inverted_cdf")) if len(rows) else 1
