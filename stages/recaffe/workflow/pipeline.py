"""What each stage reads. dvc.yaml says the same to DVC."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from recaffe.data.sources.layouts import source_files
from recaffe.data.sources.legend import LEGEND
from recaffe.errors import AbsentError
from recaffe.formats.prototxt import read_net
from recaffe.segmentation.config import HUB_PREFIX
from recaffe.segmentation.model_folder import CARD
from recaffe.workflow.config import Config
from recaffe.workflow.places import Places

Files = dict[str, Path]
"""By what each is to the stage, which does not depend on where it lies."""


@dataclass(frozen=True)
class Source:
    """One kind of the user's own files."""

    files: Callable[[Config, Places], Files]
    """Raises AbsentError if they are not on this machine."""
    optional: bool = False
    """The stage may do without, and complains for itself if it cannot."""


@dataclass(frozen=True)
class Reads:
    keys: tuple[str, ...]
    """Of the config."""
    inputs: tuple[str, ...]
    """The stages whose outputs it reads."""
    sources: dict[str, Source] = field(default_factory=dict)
    calls_functions: bool = False
    """Those of the user's own that the config names."""
    revision: int = 1
    """Raise it only when the outputs of earlier releases are wrong: every user's stage then runs again."""


def _weights(config: Config, places: Places) -> Files:
    """None for weights on the hub, whose revision is in the config."""
    weights = config.model.weights
    return _present("model.weights", Path(weights)) if weights and not weights.startswith(HUB_PREFIX) else {}


def _card(config: Config, places: Places) -> Files:
    cards = [weights.with_name(name) for weights in _weights(config, places).values() for name in (CARD, LEGEND)]
    return {card.name: card for card in cards if card.is_file()}


def _net(config: Config, places: Places) -> Files:
    return _present("model.prototxt", Path(config.model.prototxt)) if config.model.prototxt else {}


def _mean_files(config: Config, places: Places) -> Files:
    nets = [] if config.model.mean else map(read_net, _net(config, places).values())
    names = {layer.transform_param.mean_file for net in nets for layer in net.layer} - {""}
    found = {name: path for name in names if (path := places.locate(name)).is_file()}
    return found or (_present("The net's mean_file", places.locate(min(names))) if names else {})


def _present(role: str, path: Path) -> Files:
    if not path.exists():
        raise AbsentError(f"{role} is not at {path}.")
    return {role: path}


FREE_KEYS = ("workers", "cache_megabytes")
"""They change no result, so every stage may read them."""

STAGES = {
    "convert": Reads(
        ("dataset",), (), {"data": Source(lambda config, places: source_files(config.dataset))}, revision=2
    ),
    "mean": Reads((), ("convert",)),
    "surgery": Reads(
        ("model", "seed"),
        ("convert", "mean"),
        {
            "weights": Source(_weights),
            "card": Source(_card, True),
            "net": Source(_net),
            "mean": Source(_mean_files, True),
        },
    ),
    "train": Reads(
        ("solver", "augment", "loss", "seed", "device", "precision", "compile", "processes", "folds", "fold"),
        ("convert", "surgery"),
        calls_functions=True,
    ),
    "score": Reads(("prediction", "device", "folds", "fold"), ("convert", "train")),
}
