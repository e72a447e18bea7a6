"""A model as a folder: its net, its weights, and the facts that Caffe's files have no place for."""

import operator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from recaffe.errors import FormatError
from recaffe.formats import schema
from recaffe.formats.files import PathLike, read_json, write_json
from recaffe.formats.prototxt import write_prototxt
from recaffe.net.loading import load_deployed
from recaffe.net.network import Network

DEPLOY, WEIGHTS, CARD = "deploy.prototxt", "model.caffemodel", "model.json"


@dataclass
class ModelCard:
    mean: list[float]
    """The input is BGR from 0 to 255, less this."""
    classes: list[str]
    palette: list[list[int]]
    """RGB."""
    size_multiple: int = 1
    """The net takes only heights and widths that this divides, so images are padded."""

    @classmethod
    def read(cls, folder: PathLike) -> "ModelCard":
        path = Path(folder, CARD)
        if not path.is_file():
            raise FormatError(f"{folder} has no {CARD}. Give a folder that training wrote, such as artifacts/train.")
        try:
            card = cls(**read_json(path))
            mean, palette = np.array(card.mean), np.array(card.palette)
            whole = (mean.shape, palette.shape) == ((3,), (len(card.classes), 3)) and np.isfinite(mean + palette).all()
            whole = whole and operator.index(card.size_multiple) > 0
        except (TypeError, ValueError):
            whole = False
        if not whole:
            raise FormatError(f"{path} needs a mean of three values, classes, and a colour for each. Restore the file.")
        return card


def write_description(folder: Path, definition: schema.NetParameter, card: ModelCard) -> None:
    """All of a model folder but the weights."""
    write_prototxt(folder / DEPLOY, definition)
    write_json(folder / CARD, asdict(card))


@torch.inference_mode(False)  # Its tensors have no version, by which folded weights are kept fresh.
def load_model(folder: PathLike, device: torch.device) -> tuple[Network, ModelCard]:
    card, deploy = ModelCard.read(folder), Path(folder, DEPLOY)
    net = load_deployed(deploy, Path(folder, WEIGHTS), device)
    if (channels := net.shapes[net.value("score")][1]) != len(card.classes):
        raise FormatError(
            f"{deploy} scores {channels} classes, but {CARD} names {len(card.classes)}. Restore the folder's own files."
        )
    return net, card
