"""Rewrites that spare pointwise layers a pass or a blob of their own."""

from collections.abc import Sequence
from typing import TypeGuard, cast

from torch import Tensor
from torch.nn import functional as F

from recaffe.layers.activations import ReLU
from recaffe.layers.arithmetic import Eltwise, Scale
from recaffe.layers.dense import InnerProduct
from recaffe.layers.normalisation import BatchNorm
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.fused import Fused, extended, fusing


def scales_channels(layer: object) -> TypeGuard[Scale]:
    return isinstance(layer, Scale) and len(layer.spec.bottom) == layer.param.axis == layer.param.num_axes == 1


def is_rectifier(layer: object) -> TypeGuard[ReLU]:
    """With a negative slope below zero, the top would not tell which inputs were negative."""
    return isinstance(layer, ReLU) and layer.param.negative_slope >= 0


def rectified(x: Tensor, slope: float) -> Tensor:
    """In place."""
    return F.leaky_relu_(x, slope) if slope else x.relu_()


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


def rectify_in_place(graph: Graph) -> Graph:
    """ReLU overwrites a blob that is new, that it alone reads, and that no gradient needs. Exact."""

    def match(graph: Graph, node: Node) -> Fused | None:
        layer = node.layer
        is_sum = isinstance(layer, Eltwise) and layer.param.operation == layer.param.SUM
        chain = extended(graph, [node], is_rectifier) if is_sum or isinstance(layer, ScaledNorm | InnerProduct) else []
        return Rectified(chain) if len(chain) == 2 else None

    return fusing(graph, match)


class Rectified(Fused):
    def __init__(self, chain: Sequence[Node]) -> None:
        super().__init__(chain)
        self.first, self.slope = chain[0].layer, cast(ReLU, chain[1].layer).param.negative_slope

    def forward(self, *bottoms: Tensor) -> Tensor:
        return rectified(cast(Tensor, self.first.forward(*bottoms)), self.slope)
