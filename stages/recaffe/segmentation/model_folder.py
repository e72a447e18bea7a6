"""A model as a folder: its net, its weights, and the facts that Caffe's files have no place for."""

import math
import operator
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from recaffe.data.inputs import CHANNELS, Bands, InputDescription
from recaffe.data.sources.legend import LEGEND
from recaffe.errors import FormatError
from recaffe.formats import schema
from recaffe.formats.files import PathLike, link_or_copy, read_bytes, read_json, write_bytes, write_json
from recaffe.formats.prototxt import read_net, write_prototxt

DEPLOY, WEIGHTS, CARD = "deploy.prototxt", "model.caffemodel", "model.json"
REPORT, TRAIN_NET, SNAPSHOTS = "report.json", "train.prototxt", "snapshots"
KEPT = "kept.json"
"""Says which iteration's weights the folder has."""
CHECKPOINTS = "checkpoints"
"""The folder of what only an unfinished training needs."""


@dataclass
class ModelCard:
    mean: list[float]
    classes: list[str]
    palette: list[list[int]]
    """RGB."""
    size_multiple: int = 1
    trained_with: dict[str, str] | None = None
    """The software, the device and the precision. Since format 2."""
    bands: Bands | None = None
    """None for a model of photographs. Since format 2."""
    downscale: int = 1
    """Since format 3."""
    beyond_caffe: list[str] | None = None
    """The types of the net's layers that stock Caffe lacks. Since format 3."""

    @property
    def packages(self) -> list[str]:
        """What it needs, and other models do not."""
        return ["timm", "torchvision"] if "Timm" in (self.beyond_caffe or ()) else []

    @property
    def input(self) -> InputDescription:
        return InputDescription(self.mean, self.size_multiple, self.bands, self.downscale)

    @classmethod
    def read(cls, folder: PathLike) -> "ModelCard":
        path = Path(folder, CARD)
        if not path.is_file():
            raise FormatError(f"{folder} has no {CARD}. Give a folder that training wrote, such as artifacts/train.")
        try:
            facts = read_json(path)
            if "bands" in facts:
                facts["bands"] = Bands(**facts["bands"])
            card = cls(**facts)
            channels = len(card.bands.order) if card.bands else CHANNELS
            mean, palette = np.array(card.mean), np.array(card.palette)
            whole = (mean.shape, palette.shape) == ((channels,), (len(card.classes), 3))
            whole = whole and math.isfinite(mean.sum() + palette.sum())
            whole = whole and min(map(operator.index, (card.size_multiple, card.downscale))) > 0
        except (TypeError, ValueError):
            whole = False
        if not whole:
            raise FormatError(
                f"{path} needs a mean for each channel, classes, and a colour for each. Restore the file."
            )
        if card.bands and not _is_sound(card.bands):
            raise FormatError(
                f"{path} needs bands from 1 to their count, and a rising range for each. Restore the file."
            )
        return card

    def write(self, folder: Path) -> None:
        facts = {key: value for key, value in asdict(self).items() if value is not None}
        if self.downscale == 1:
            del facts["downscale"]
        version = 3 if self.downscale > 1 or self.beyond_caffe else 2 if self.trained_with or self.bands else 1
        write_json(folder / CARD, facts, version)


def _is_sound(bands: Bands) -> bool:
    try:
        spans = zip(bands.picked, bands.ranges, strict=True)
        return all(0 < operator.index(band) <= bands.count and 0 < high - low < np.inf for band, (low, high) in spans)
    except (TypeError, ValueError):
        return False


def write_description(folder: Path, definition: schema.NetParameter, card: ModelCard) -> None:
    """All of a model folder but the weights."""
    write_prototxt(folder / DEPLOY, definition)
    card.write(folder)


def describe_anew(folder: Path, start: Path, dataset: Path) -> None:
    """Gives a copy of a trained model the names and colours that its classes have now, and its data's place."""
    named = ModelCard.read(start)
    replace(ModelCard.read(folder), classes=named.classes, palette=named.palette).write(folder)
    copy_legend(dataset, folder)
    if (folder / TRAIN_NET).exists():  # A user's own train script may write none.
        write_train_net(folder, read_net(folder / TRAIN_NET), dataset)


def is_model(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (CARD, DEPLOY, WEIGHTS))


def link_essentials(model: Path, folder: Path) -> None:
    """What predicting and scoring need, without the snapshots and the rest of training's files."""
    for name in CARD, DEPLOY, WEIGHTS, LEGEND:
        if (model / name).exists():
            link_or_copy(model / name, folder / name)


def copy_legend(dataset: Path, folder: Path) -> None:
    if (dataset / LEGEND).exists():
        write_bytes(folder / LEGEND, read_bytes(dataset / LEGEND))


def write_train_net(folder: Path, net: schema.NetParameter, dataset: Path) -> None:
    """With the dataset's path as seen from the folder, like the paths in solver.prototxt."""
    net.layer[0].segmentation_data_param.source = os.path.relpath(dataset, folder)
    write_prototxt(folder / TRAIN_NET, net)
