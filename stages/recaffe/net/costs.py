"""How much arithmetic a net's layers do."""

import math

from recaffe.layers.layer import Layer, Shape
from recaffe.net.network import Network

HEAVY_LAYER = 3e9
"""Multiply-adds. A layer with so many runs for far longer than oneDNN takes to compile its kernels."""


def multiply_adds(layer: Layer, bottoms: list[Shape], tops: list[Shape]) -> int:
    """Of the products with weights, which are nearly all of a net's arithmetic."""
    if layer.spec.type == "InnerProduct":
        return math.prod(tops[0]) * layer.blobs[0].numel() // layer.param.num_output
    positions = {"Convolution": tops, "Deconvolution": bottoms}.get(layer.spec.type, [])
    return sum(math.prod(shape) * math.prod(layer.blobs[0].shape[1:]) for shape in positions)


def is_heavy_on_single_images(net: Network) -> bool:
    """As an FCN is. Only in batches of one can Caffe's images differ in size."""
    counts = []
    for layer, node in zip(net.layers, net.graph.nodes, strict=True):
        bottoms, tops = ([net.shapes[value] for value in values] for values in (node.bottoms, node.tops))
        if count := multiply_adds(layer, bottoms, tops):
            if tops[0][0] > 1:
                return False
            counts.append(count)
    return sum(counts) > HEAVY_LAYER * len(counts)
