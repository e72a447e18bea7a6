"""What each stage reads. dvc.yaml says the same to DVC."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from recaffe.data.layouts import source_files
from recaffe.fcn.config import HUB_PREFIX
from recaffe.workflow.config import Config

Sources = Callable[[Config], list[Path]]


@dataclass(frozen=True)
class Stage:
    keys: tuple[str, ...]
    """Of the config."""
    inputs: tuple[str, ...]
    """The stages whose outputs it reads."""
    sources: dict[str, Sources] = field(default_factory=dict)
    """The user's own files, by kind."""


def data_files(config: Config) -> list[Path]:
    return source_files(config.dataset)


def weight_files(config: Config) -> list[Path]:
    """Empty for weights on the hub, whose revision is in the config."""
    if not config.model.weights or config.model.weights.startswith(HUB_PREFIX):
        return []
    weights = Path(config.model.weights)
    return [weights, *weights.parent.glob("model.json")]


def net_files(config: Config) -> list[Path]:
    return [Path(config.model.prototxt)] if config.model.prototxt else []


STAGES = {
    "convert": Stage(("dataset",), (), {"data": data_files}),
    "mean": Stage((), ("convert",)),
    "surgery": Stage(("model", "seed"), ("convert", "mean"), {"weights": weight_files, "net": net_files}),
    "train": Stage(
        ("solver", "augment", "loss", "seed", "device", "precision", "processes"),
        ("convert", "surgery"),
    ),
    "score": Stage(("prediction", "device"), ("convert", "train")),
}
