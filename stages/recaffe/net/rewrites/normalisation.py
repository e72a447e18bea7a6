"""BatchNorm and Scale in one pass."""

from collections.abc import Sequence
from typing import TypeGuard, cast

from torch import Tensor

from recaffe.layers.arithmetic import Scale
from recaffe.layers.normalisation import BatchNorm
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.fused import Fused, extended, fusing


def scales_channels(layer: object) -> TypeGuard[Scale]:
    return isinstance(layer, Scale) and len(layer.spec.bottom) == layer.param.axis == layer.param.num_axes == 1


def fuse_normalisations(graph: Graph) -> Graph:
    """BatchNorm and the Scale after it are one torch batch norm. Equal up to rounding."""

    def match(graph: Graph, node: Node) -> Fused | None:
        chain = extended(graph, [node], scales_channels)
        return ScaledNorm(chain) if isinstance(node.layer, BatchNorm) and len(chain) == 2 else None

    return fusing(graph, match)


class ScaledNorm(Fused):
    def __init__(self, chain: Sequence[Node]) -> None:
        super().__init__(chain)
        self.norm, self.scale = cast(BatchNorm, chain[0].layer), cast(Scale, chain[1].layer)

    def forward(self, *bottoms: Tensor) -> Tensor:
        return self.norm.forward(*bottoms, *self.scale.blobs)
