"""A user's own loss and augmentation, as functions in their workspace."""

import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recaffe.data.batches.cache import Sample
from recaffe.data.batches.sampling import Sampler
from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError, last_place_in, shape_text, suggestion
from recaffe.layers.segmentation import SegmentationData, SegmentationLoss
from recaffe.net.network import Network
from recaffe.segmentation.config import Recipe, file_and_name

_TRIED_SAMPLES = 8


def attach(recipe: Recipe, net: Network, dataset: Dataset) -> None:
    """They are no part of the net's definition, so that no prototxt can name code to run."""
    for layer in net.layers:
        if isinstance(layer, SegmentationData) and recipe.augment.function:
            layer.sampler.finish = _Augmentation("augment.function", recipe.augment.function, dataset)
            _check_repeats(layer.sampler)
        if isinstance(layer, SegmentationLoss) and recipe.loss.function:
            layer.own_loss = _Loss("loss.function", recipe.loss.function, dataset)


class _Function:
    def __init__(self, key: str, address: str, dataset: Dataset) -> None:
        self.key, self.dataset = key, dataset
        self.file, name = file_and_name(key, address)
        if (folder := str(Path(self.file).parent)) not in sys.path:
            sys.path.append(folder)
        with self.blamed():
            found = {name: value for name, value in runpy.run_path(self.file).items() if callable(value)}
        if name not in found:
            raise ConfigError(f'{key}: {self.file} has no function "{name}". {suggestion(name, found)}')
        self.function: Callable[..., Any] = found[name]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            place = last_place_in(self.file, error) or self.file
            raise ConfigError(f"{self.key} failed at {place}: {type(error).__name__}: {error}") from error


class _Loss(_Function):
    def __call__(self, scores: Tensor, labels: Tensor) -> Tensor:
        with self.blamed(), torch.autocast(scores.device.type, enabled=False):
            loss = self.function(scores.float().contiguous(), labels[:, 0].long(), self.dataset.ignore_label)
        if not isinstance(loss, Tensor) or loss.ndim or loss.requires_grad != scores.requires_grad:
            raise ConfigError(
                f"{self.key} must return one number, as a tensor that is computed from the scores. "
                "End with .mean(), and use neither .item() nor .detach()."
            )
        return loss


class _Augmentation(_Function):
    def __call__(self, image: np.ndarray, label: np.ndarray, seed: int) -> Sample:
        with self.blamed():
            new_image, new_label = map(np.asarray, self.function(_swapped(image), label, seed))
        found, expected = (_description(*pair) for pair in ((new_image, new_label), (image, label)))
        if found != expected:
            raise ConfigError(f"{self.key} returned {found}. Return {expected}, as it was given, and not normalised.")
        is_foreign = (new_label >= len(self.dataset.classes)) & (new_label != self.dataset.ignore_label)
        if is_foreign.any() or new_label.min() < 0:
            raise ConfigError(
                f"{self.key} returned a label that is neither a class nor {self.dataset.ignore_label}. "
                "Resample labels by the nearest neighbour."
            )
        return _swapped(new_image), new_label.astype(label.dtype)


def _swapped(image: np.ndarray) -> np.ndarray:
    """Between Caffe's order, which has blue first, and everyone else's."""
    channels = image.shape[2]
    return np.take(image, [2, 1, 0, *range(3, channels)], axis=2) if channels > 2 else image


def _description(image: np.ndarray, label: np.ndarray) -> str:
    kind = "whole numbers" if label.dtype.kind in "iu" else label.dtype
    return f"a {shape_text(image.shape, '×')} image of {image.dtype}, and {shape_text(label.shape, '×')} {kind}"


def _check_repeats(sampler: Sampler) -> None:
    for position in range(_TRIED_SAMPLES):
        if not all(map(np.array_equal, sampler.sample(0, position), sampler.sample(0, position))):
            raise ConfigError(
                "augment.function gave two results for one image and seed, so no run could be repeated or resumed. "
                "Draw from its seed alone, as np.random.default_rng(seed) and A.Compose(..., seed=seed) do."
            )
