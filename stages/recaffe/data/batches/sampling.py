"""The endless sequence of training samples. Each is a function of the seed and its position, and of nothing else."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import cv2
import numpy as np

from recaffe.data.batches.augmentation import AugmentConfig, augmented, channel_groups
from recaffe.data.batches.cache import Cache, Sample
from recaffe.data.dataset import Split
from recaffe.data.inputs import InputDescription

LARGE_PIXELS = 2**20
"""Smaller images decode about as fast as they are read back from a disk."""
MOST_COUNTED = 8192
"""Pairs of an image and a class whose rows stay counted."""


class Sampler:
    finish: Callable[[np.ndarray, np.ndarray, int], Sample] | None = None
    """Gets each augmented sample, and a seed for it."""

    def __init__(
        self, split: Split, config: AugmentConfig, described: InputDescription, ignore_label: int, cache: Cache
    ) -> None:
        self.split, self.config, self.described = split, config, described
        self.outside = list(described.mean), ignore_label
        self._class_odds = np.cumsum(config.rare_fraction * _rare_shares(split))
        self._cache = cache
        self._pixels_above: dict[tuple[int, int], np.ndarray] = {}

    def sample(self, seed: int, position: int) -> Sample:
        """Each epoch takes every image once in a new order, but for the samples that go to rare classes."""
        rng = np.random.default_rng([seed, 0, position])
        rare = np.searchsorted(self._class_odds, rng.random(), side="right")
        if rare < len(self._class_odds):
            holders = self.split.images_with[rare]
            index = holders[rng.integers(len(holders))]
            image, label = self._decoded(index)
            focus = self._pixel_of(int(rare), index, label, rng)
        else:
            epoch, place = divmod(position, len(self.split))
            image, label = self._decoded(int(_epoch_order(seed, epoch, len(self.split))[place]))
            focus = None
        sample = augmented(image, label, self.config, rng, self.outside, focus, is_photograph=not self.described.bands)
        return self.finish(*sample, int(rng.integers(2**31))) if self.finish else sample

    def batch(self, seed: int, positions: Iterable[int]) -> Sample:
        """N×H×W×C images and N×H×W labels. Those that are smaller are padded below and on the right."""
        images, labels = zip(*(self.sample(seed, position) for position in positions), strict=True)
        size = tuple(map(self.described.padded, np.max([label.shape for label in labels], axis=0)))
        if all(label.shape == size for label in labels):
            return np.stack(images), np.stack(labels)
        padded_images = np.full((len(images), *size, len(self.described.mean)), self.outside[0], np.float32)
        padded_labels = np.full((len(labels), *size), self.outside[1], labels[0].dtype)
        for index, (height, width) in enumerate(label.shape for label in labels):
            padded_images[index, :height, :width], padded_labels[index, :height, :width] = images[index], labels[index]
        return padded_images, padded_labels

    def _decoded(self, index: int) -> Sample:
        if (sample := self._cache.get(index)) is None:
            image, label = self.split[index]
            sample = shrunk(image, label, self.described.downscale)
            self._cache.offer(index, sample, is_worth_the_disk=label.size >= LARGE_PIXELS)
        return sample

    def _pixel_of(self, value: int, index: int, label: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """The x and y of a random pixel of this class. A downscale may have left none."""
        if (above := self._pixels_above.get((index, value))) is None:
            above = np.pad(np.count_nonzero(label == value, axis=1), (1, 0)).cumsum()
            if len(self._pixels_above) < MOST_COUNTED:
                self._pixels_above[index, value] = above
        if not above[-1]:
            return None
        number = rng.integers(above[-1])
        row = np.searchsorted(above, number, side="right") - 1
        return np.array([np.flatnonzero(label[row] == value)[number - above[row]], row])


def shrunk(image: np.ndarray, label: np.ndarray, factor: int) -> Sample:
    """The mean of each whole square of this side, and the label at its centre."""
    if factor == 1:
        return image, label
    down, across = (min(factor, side) for side in label.shape)
    rows, columns = label.shape[0] // down, label.shape[1] // across
    whole = np.s_[: rows * down, : columns * across]
    parts = [
        cv2.resize(image[whole][..., group], (columns, rows), interpolation=cv2.INTER_AREA)
        for group in channel_groups(image)
    ]
    return np.dstack(parts), label[whole][down // 2 :: down, across // 2 :: across].copy()


def _rare_shares(split: Split) -> np.ndarray:
    """Each class's share of the samples that go to rare classes.

    A stray class in a few images must not take them all, so its images get at most ten times their natural share.
    """
    holders = np.array([len(images) for images in split.images_with])
    rarity = holders / np.sqrt(np.maximum(split.class_pixels, 1))
    return np.minimum(rarity / max(rarity.sum(), 1e-30), 10 * holders / len(split))


@lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 1, epoch]).permutation(count)
