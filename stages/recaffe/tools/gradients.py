"""Caffe's backward pass: which layers take part in it, and one layer's step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recaffe.layers.blob import owner_of
from recaffe.net.graph import Node, Value
from recaffe.net.network import Network


def backward_paths(net: Network) -> dict[Node, list[bool]]:
    """The nodes that lie between learned blobs and a loss, each with which of its bottoms get a gradient."""
    forced = net.definition.force_backward
    paths: dict[Node, list[bool]] = {}
    learning: set[Value] = set()
    for node, layer in zip(net.graph.nodes, net.layers, strict=True):
        bottoms = list(layer.spec.propagate_down) or [bottom in learning for bottom in node.bottoms]
        if forced:
            bottoms = [
                wanted or not (layer.is_loss and index == layer.label_bottom) for index, wanted in enumerate(bottoms)
            ]
        if forced or any(bottoms) or any(owner_of(blob).lr_mult for blob in layer.blobs):
            paths[node] = bottoms
            learning.update(node.tops)

    reached = set(net.loss_weights)
    for node in reversed(list(paths)):
        if node.tops and (forced or reached.intersection(node.tops)):
            reached.update(bottom for bottom, wanted in zip(node.bottoms, paths[node], strict=True) if wanted)
        else:
            del paths[node]
    return paths


def gradients_of(inputs: Sequence[Tensor], tops: Sequence[Tensor], top_diffs: Sequence[Tensor]) -> list[Tensor | None]:
    """None for an input that asks for no gradient, and zeros for one that the tops do not depend on."""
    wanted = [x for x in inputs if x.requires_grad]
    pairs = [(top, diff) for top, diff in zip(tops, top_diffs, strict=False) if top.requires_grad]
    if wanted and pairs:
        outputs, diffs = zip(*pairs, strict=True)
        found = iter(torch.autograd.grad(outputs, wanted, diffs, materialize_grads=True))
    else:
        found = map(torch.zeros_like, wanted)
    return [next(found) if x.requires_grad else None for x in inputs]
