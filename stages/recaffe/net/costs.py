"""How much arithmetic a net's layers do."""

from collections.abc import Iterator

from recaffe.layers.layer import Layer, Shape
from recaffe.net.network import Network

HEAVY_LAYER = 3e9
"""Multiply-adds. A layer with so many runs for far longer than oneDNN takes to compile its kernels."""


def multiply_adds(net: Network) -> Iterator[tuple[Layer, list[Shape], int]]:
    """Each layer, with its tops' shapes and its count."""
    for layer, node in zip(net.layers, net.graph.nodes, strict=True):
        bottoms, tops = ([net.shapes[value] for value in values] for values in (node.bottoms, node.tops))
        yield layer, tops, layer.multiply_adds(bottoms, tops)


def is_heavy_on_single_images(net: Network) -> bool:
    """As an FCN is. Only in batches of one can Caffe's images differ in size."""
    counts = [(tops[0][0], count) for _, tops, count in multiply_adds(net) if count]
    return all(batch <= 1 for batch, _ in counts) and sum(count for _, count in counts) > HEAVY_LAYER * len(counts)
