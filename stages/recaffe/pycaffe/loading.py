"""Opening a net and its weights by their file names, as Caffe's commands and pycaffe do."""

from collections.abc import Sequence
from typing import TypeVar

import torch

import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
from recaffe.errors import ConfigError
from recaffe.fcn.surgery import interpolate_empty
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.prototxt import read_net
from recaffe.formats.weights import read_weights
from recaffe.layers.layer import Context
from recaffe.layers.registry import LAYER_TYPES
from recaffe.net.definition import net_state
from recaffe.net.loading import LoadReport, load_weights
from recaffe.net.network import Network
from recaffe.pycaffe.glog import logger
from recaffe.pycaffe.settings import next_seed

N = TypeVar("N", bound=Network)


def open_net(
    net_type: type[N], path: PathLike, phase: int, device: torch.device, level: int = 0, stages: Sequence[str] = ()
) -> N:
    if phase not in (schema.TRAIN, schema.TEST):
        raise ConfigError(f"The phase is {phase!r}. Choose caffe.TRAIN or caffe.TEST.")
    definition = read_net(path, LAYER_TYPES)
    state = net_state(definition, phase, level, list(stages))
    return net_type(definition, state, Context(next_seed(), device, source=path))


def copy_weights(net: Network, paths: Sequence[PathLike], test_nets: Sequence[Network] = ()) -> None:
    """Later files win. Logs each layer that a file has and the nets lack, and each of the net's that no file has."""
    unfilled = [layer.name for layer in net.layers if layer.blobs]
    for path in paths:
        weights = read_weights(path, net.definition)
        report = load_weights(net, path, weights)
        ignored = report.ignored
        for test_net in test_nets:
            if any(layer.name in report.ignored for layer in test_net.layers):
                used = load_weights(test_net, path, weights).copied
                ignored = [name for name in ignored if name not in used]
        unfilled = [name for name in unfilled if name in report.unfilled]
        for line in LoadReport([], ignored, []).lines():
            logger().warning(line)
    for line in LoadReport([], [], unfilled if paths else []).lines():
        logger().warning(line)


def fill_empty_upsampling(net: Network) -> None:
    """Does for each all-zero Deconvolution what FCN's solve.py would."""
    for name in interpolate_empty(net):
        logger().info(f"Filled {name} for bilinear upsampling")


def split_list(text: str) -> list[str]:
    """A flag's comma-separated items."""
    return [item.strip() for item in text.split(",") if item.strip()]
