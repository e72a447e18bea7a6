"""From a snapshot of SegNet or ENet to weights for its deploy net, whose BN layers only scale and shift."""

import math

import numpy as np
import torch

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.weights import write_weights
from recaffe.layers.feeding import Feeding
from recaffe.layers.forks.normalisation import BN
from recaffe.net.network import Network
from recaffe.tools.glog import logger

MOST_BATCHES = 500
"""More would hardly move the means."""


def unfolded_layers(net: Network) -> list[BN]:
    return [layer for layer in net.layers if isinstance(layer, BN) and layer.needs_folding]


def write_folded(net: Network, path: PathLike) -> None:
    """With the mean statistics of one pass over the training net's data, without dropout. The net stays as it is."""
    if not (layers := unfolded_layers(net)):
        raise NetError(f"{net.context.source} has no BN layer in LEARN mode. Give the prototxt that was trained.")
    if net.inputs:
        raise NetError(f"{net.context.source} has no data of its own. Give the prototxt that was trained.")
    counts = [math.ceil(x.record_count / x.batch_size) for x in net.layers if isinstance(x, Feeding)]
    batches = min([*counts, MOST_BATCHES])
    logger().info(f"Measuring the statistics of {len(layers)} BN layers on {batches} batches")
    step, was_training = net.context.step, net.training
    try:
        for layer in layers:
            layer.recorded = []
        with torch.no_grad():
            net.eval()
            for _ in range(batches):
                net.run()
            weights = net.weights() | {layer.name: _folded(layer) for layer in layers}
    finally:
        net.train(was_training).context.step = step
        for layer in layers:
            layer.recorded = None
    definition = schema.NetParameter.FromString(net.definition.SerializeToString())
    for spec in definition.layer:
        if spec.name in {layer.name for layer in layers}:
            spec.bn_param.bn_mode = schema.BNParameter.INFERENCE
    write_weights(path, definition, weights)
    logger().info(f"Wrote {path}, for the deploy net with bn_mode: INFERENCE")


def _folded(layer: BN) -> list[np.ndarray]:
    mean, variance = (torch.stack(each).mean(0) for each in zip(*layer.recorded or (), strict=True))
    scale = layer.blob("scale") * (variance + layer.eps).rsqrt()
    return [x.view(1, -1, 1, 1).cpu().numpy() for x in (scale, layer.blob("shift") - scale * mean)]
