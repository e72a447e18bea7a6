"""BatchNorm and Scale in one pass."""

from typing import TypeGuard

from torch import Tensor

from recaffe.layers.arithmetic import Scale
from recaffe.layers.layer import Layer
from recaffe.layers.normalisation import BatchNorm
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.fused import Fused, extended, fusing


def scales_channels(layer: object) -> TypeGuard[Scale]:
    return isinstance(layer, Scale) and len(layer.spec.bottom) == layer.param.axis == layer.param.num_axes == 1


def fuse_normalisations(graph: Graph) -> Graph:
    """BatchNorm and the Scale after it are one torch batch norm. Equal up to rounding."""

    def match(graph: Graph, node: Node) -> Fused | None:
        chain = extended(graph, [node], lambda layer: scales_channels(layer) or is_affine(layer))
        return ScaledNorm(chain) if isinstance(node.layer, BatchNorm) and len(chain) == 2 else None

    return fusing(graph, match)


def is_affine(layer: object) -> bool:
    return isinstance(layer, Layer) and layer.is_affine


class ScaledNorm(Fused):
    def forward(self, *bottoms: Tensor) -> Tensor:
        scaling = self.members[1]
        return self.layer.forward(*bottoms, *(scaling.affine() if scaling.is_affine else scaling.blobs))
