"""Rewrites that leave out work whose result nothing needs."""

from dataclasses import replace
from typing import cast

from torch import Tensor

from recaffe.layers.activations import Dropout
from recaffe.layers.pooling import Pooling
from recaffe.layers.shaping import Crop, Split
from recaffe.net.graph import Graph, Node, Value
from recaffe.net.rewrites.fused import Fused, fusing
from recaffe.net.rewrites.layout import cropped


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


def crop_by_size(graph: Graph) -> Graph:
    """A pool that serves only as the size for a Crop of height and width is not computed. Exact."""

    def match(graph: Graph, node: Node) -> Fused | None:
        reader = graph.only_reader(node) if isinstance(node.layer, Pooling) else None
        if reader and isinstance(reader.layer, Crop) and reader.bottoms[1] == node.tops[0]:
            return SizedCrop([node, reader]) if reader.layer.offsets(4)[1] is None else None
        return None

    return fusing(graph, match)


class SizedCrop(Fused):
    def forward(self, *bottoms: Tensor) -> Tensor:
        offsets = cast(Crop, self.chain.nodes[1].layer).offsets(4)[2:]
        [shape] = self.shapes(*(bottom.shape for bottom in bottoms))
        return cropped(bottoms[1], [offset or 0 for offset in offsets], shape[2:])
