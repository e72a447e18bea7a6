"""A model as a folder: its net, its weights, and the facts that Caffe's files have no place for."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from recaffe.errors import FormatError
from recaffe.formats import schema
from recaffe.formats.files import PathLike, read_json, write_json
from recaffe.formats.prototxt import read_net, write_prototxt
from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES
from recaffe.net.loading import load_weights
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
            whole = len(card.mean) == 3 and len(card.classes) == len(card.palette) and card.size_multiple > 0
        except TypeError:
            whole = False
        if not whole:
            raise FormatError(f"{path} needs a mean of three values, classes, and a colour for each. Restore the file.")
        return card


def write_description(folder: Path, definition: schema.NetParameter, card: ModelCard) -> None:
    """All of a model folder but the weights."""
    write_prototxt(folder / DEPLOY, definition)
    write_json(folder / CARD, asdict(card))


def load_model(folder: PathLike, device: torch.device) -> tuple[Network, ModelCard]:
    card, deploy, weights = ModelCard.read(folder), Path(folder, DEPLOY), Path(folder, WEIGHTS)
    definition = read_net(deploy, {*LAYER_TYPES, "Python"})
    if any(layer.type == "Python" for layer in definition.layer):
        raise FormatError(f"{deploy} has a Python layer, and a model folder may run no code. Load it with recaffe.Net.")
    net = Network(definition, schema.TEST, Context(device=device, source=deploy))
    if unfilled := load_weights(net, weights).unfilled:
        raise FormatError(f"{weights} has no weights for {', '.join(unfilled)}. Restore the folder's own files.")
    if (channels := net.shapes[net.value("score")][1]) != len(card.classes):
        raise FormatError(
            f"{deploy} scores {channels} classes, but {CARD} names {len(card.classes)}. Restore the folder's own files."
        )
    return net, card
