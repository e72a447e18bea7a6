"""Cross-validation: `train` and `val` are pooled and dealt into folds by group, from one conversion."""

import copy
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from recaffe.data.dataset import Dataset, Split
from recaffe.data.parallel import ordered_map
from recaffe.errors import ConfigError


def with_fold(dataset: Dataset, folds: int, fold: int) -> Dataset:
    """That fold is its `val`, and the other folds are its `train`. With no folds, it is the same dataset."""
    if not folds:
        return dataset
    pool = [dataset.splits["train"], dataset.splits["val"]]
    groups = np.unique([group for split in pool for group in split.groups], return_inverse=True)[1]
    if (count := groups.max() + 1) < folds:
        raise ConfigError(
            f"folds is {folds}, but train and val have only {count} groups of images that belong together. "
            "Choose fewer folds, or set dataset.group."
        )
    holds = np.zeros((len(groups), len(dataset.classes)), bool)
    for split, first in zip(pool, (0, len(pool[0])), strict=True):
        for label, images in enumerate(split.images_with):
            holds[first + np.array(images, int), label] = True
    is_held_out = deal(groups, holds, folds)[groups] == fold
    members = [(split, index) for split in pool for index in range(len(split))]
    folded = copy.copy(dataset)
    folded.splits = dataset.splits | {
        name: _Selection(name, [members[place] for place in np.flatnonzero(chosen)], holds[chosen])
        for name, chosen in (("train", ~is_held_out), ("val", is_held_out))
    }
    return folded


def deal(groups: np.ndarray, holds: np.ndarray, folds: int) -> np.ndarray:
    """Each group's fold, given each image's group and classes. No seed has a say, so that runs can be paired.

    The weightiest groups go first, each to the fold that has the least of what it brings: of its classes, and of all
    images, which count as much as all classes together.
    """
    shares = np.zeros((groups.max() + 1, holds.shape[1] + 1))
    np.add.at(shares, groups, np.column_stack([holds, np.ones(len(holds))]))
    shares /= np.maximum(shares.sum(0), 1)
    shares[:, -1] *= np.sqrt(holds.shape[1])
    shuffled = np.random.default_rng(0).permutation(len(shares))
    dealt, chosen = np.zeros((folds, shares.shape[1])), np.empty(len(shares), int)
    for group in shuffled[np.argsort(-np.square(shares[shuffled]).sum(1), kind="stable")]:
        chosen[group] = np.argmin(dealt @ shares[group])
        dealt[chosen[group]] += shares[group]
    return chosen


class _Selection(Split):
    def __init__(self, name: str, members: Sequence[tuple[Split, int]], holds: np.ndarray) -> None:
        self.name, self._members = name, members
        self.names = [split.names[index] for split, index in members]
        self.groups = [split.groups[index] for split, index in members]
        self.images_with = [np.flatnonzero(column).tolist() for column in holds.T]

    def image(self, index: int) -> np.ndarray:
        split, place = self._members[index]
        return split.image(place)

    def label(self, index: int) -> np.ndarray:
        split, place = self._members[index]
        return split.label(place)

    @cached_property
    def class_pixels(self) -> list[int]:  # type: ignore[override]
        classes = len(self.images_with)
        labels = ordered_map(self.label, range(len(self)))
        return np.sum([np.bincount(label.ravel(), minlength=classes)[:classes] for label in labels], axis=0).tolist()
