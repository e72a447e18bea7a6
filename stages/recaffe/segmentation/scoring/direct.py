"""`Segmenter.score`: scores as values, for files or for images and labels in memory."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.dataset import Labelled
from recaffe.data.images import WHOLE
from recaffe.data.sources.survey import Choices
from recaffe.errors import ConfigError, DataError, listed, shape_text, suggestion
from recaffe.formats.files import PathLike
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.prediction.sources import Given, sources_of
from recaffe.segmentation.scoring.evaluation import evaluate
from recaffe.segmentation.scoring.labelled import ALL, Request, read_labelled
from recaffe.segmentation.scoring.report import metrics_of


def scores_of(
    model: Segmenter, images: PathLike | Sequence[Given], masks: Any, flags: dict[str, Any]
) -> dict[str, Any]:
    data: Labelled
    if isinstance(images, str | os.PathLike):
        data = read_labelled(_request(Path(images), masks, flags), model)
    elif flags:
        raise ConfigError(f"{listed(flags)}: these are only for paths. Remove them, or give the folders.")
    else:
        data = _Lists(model, images, [] if masks is None else masks)
    return metrics_of(evaluate(model, data), data, model.classes)


def _request(images: Path, masks: PathLike | Sequence[PathLike] | None, flags: dict[str, Any]) -> Request:
    known = [*(field.name for field in fields(Choices)), "split", "match", "rename"]
    if unknown := next((name for name in flags if name not in known), None):
        raise ConfigError(f'score has no argument "{unknown}". {suggestion(unknown, known)}')
    split, match = flags.pop("split", None), flags.pop("match", None)
    rename = [f"{old}={new}" for old, new in flags.pop("rename", {}).items()]
    if "class_names" in flags:
        flags["class_names"] = Path(flags["class_names"])
    if "ignore" in flags:
        flags["ignore"] = list(map(str, np.ravel(flags["ignore"])))
    if isinstance(masks, np.ndarray):
        raise DataError(
            "The masks are an array, and the images a path. Give two lists, as in score([image], [labels])."
        )
    places = [masks] if isinstance(masks, str | os.PathLike) else masks or []
    return Request(images, list(map(Path, places)), Choices(**flags), split, match, rename)


class _Lists:
    def __init__(self, model: Segmenter, images: Sequence[Given], labels: Sequence[Any]) -> None:
        if not 0 < len(images) == len(labels):
            raise DataError(f"There are {len(images)} images and {len(labels)} masks. Give one or more, in pairs.")
        self._model, self._images, self._labels = model, images, labels
        self.name, self.names = ALL, list(map(str, range(len(images))))
        self.groups: list[int | str] = list(range(len(images)))

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        model, label = self._model, np.asarray(self._labels[index])
        source, *more = sources_of(self._images[index], model.card.bands)
        if more or label.shape != source.size:
            image = shape_text((len(more) + 1,) * bool(more) + source.size, "×")
            mask = shape_text(label.shape, "×") if label.ndim else "no array"
            raise DataError(
                f"Image {index} is {image}, and its mask is {mask}. Give single images, and arrays of class indices."
            )
        if foreign := np.setdiff1d(label, [*range(len(model.classes)), model.ignore_label]).tolist():
            raise DataError(
                f"Mask {index} holds {listed(foreign)}. "
                f"Give class indices from 0 to {len(model.classes) - 1}, or {model.ignore_label} to leave a pixel out."
            )
        channels, missing = source.read(WHOLE)
        label = label.astype(np.min_scalar_type(model.ignore_label))
        if missing is not None:
            label[missing] = model.ignore_label
        return channels, label
