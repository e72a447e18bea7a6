"""The stretches of a graph that a compiler can take: layers that are mere functions of their bottoms and blobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from recaffe.layers.blob import owner_of
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.fused import Fused


class Stretch(Fused):
    """Its tops are all that the rest of the graph needs."""

    def __init__(self, nodes: Sequence[Node], within: Graph) -> None:
        made, inside = [top for node in nodes for top in node.tops], set(nodes)
        tops = [top for top in made if top in within.kept or not inside.issuperset(within.readers[top])]
        super().__init__(nodes, tops)
        self.bottoms = tuple(dict.fromkeys(self.bottoms))
        self.chain = replace(self.chain, learning=within.learning)
        self.blobs = list(dict.fromkeys(owner_of(blob) for layer in self.members for blob in layer.blobs))


def in_stretches(graph: Graph, operation: Callable[[Sequence[Node], Graph], Stretch]) -> Graph:
    """The graph with each stretch as one node."""
    nodes: list[Node] = []
    for is_traceable, group in groupby(graph.nodes, lambda node: _is_traceable(node.layer)):
        if is_traceable:
            stretch = operation(list(group), graph)
            nodes.append(Node(stretch, stretch.bottoms, stretch.tops))
        else:
            nodes += group
    return replace(graph, nodes=tuple(nodes))


def _is_traceable(layer: Any) -> bool:
    """A trace would keep one step's random draws, and cannot look at values or wait for other ranks."""
    is_apart = layer.is_random or layer.is_loss or layer.checked or layer.selects or layer.stateful or layer.runs_code
    return bool(layer.spec.bottom) and not is_apart
