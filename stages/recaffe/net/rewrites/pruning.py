"""Rewrites that leave out work whose result nothing needs."""

from dataclasses import replace

from torch import Tensor

from recaffe.layers.activations import Dropout
from recaffe.layers.pooling import Pooling
from recaffe.layers.shaping import Crop, Split
from recaffe.net.graph import Graph, Node, Value
from recaffe.net.rewrites.fused import Fused, fusing


def drop_identities(graph: Graph) -> Graph:
    """Readers of a Split, or of Dropout outside training, read its bottom instead. Exact."""
    originals: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        node = replace(node, bottoms=tuple(originals.get(bottom, bottom) for bottom in node.bottoms))
        layer = node.layer
        is_identity = isinstance(layer, Split) or (isinstance(layer, Dropout) and not layer.training)
        if is_identity and not node.detached and graph.kept.isdisjoint(node.tops):
            originals |= dict.fromkeys(node.tops, node.bottoms[0])
        else:
            nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def keep_only_sizes(graph: Graph) -> Graph:
    """A pool that serves only as the size for a Crop is not computed. Exact."""

    def match(graph: Graph, node: Node) -> Fused | None:
        reader = graph.only_reader(node) if isinstance(node.layer, Pooling) else None
        return (
            SizeOnly([node])
            if reader and isinstance(reader.layer, Crop) and reader.bottoms[1] == node.tops[0]
            else None
        )

    return fusing(graph, match)


class SizeOnly(Fused):
    def forward(self, *bottoms: Tensor) -> Tensor:
        return bottoms[0].new_empty(()).expand(self.shapes(bottoms[0].shape)[0])
