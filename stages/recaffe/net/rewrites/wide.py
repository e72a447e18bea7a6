"""Products with a weight matrix that is far larger than the batch, such as fc6's."""

from typing import Any

import torch
from torch import Tensor

from recaffe.layers.blob import Blob, as_matrix
from recaffe.layers.dense import InnerProduct
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.fused import Fused, fusing
from recaffe.net.rewrites.products import product

WIDE = 2**20
"""Weights. Fewer stay in the cache, where a pass over them costs little."""


def multiply_wide_layers(graph: Graph) -> Graph:
    """A wide InnerProduct on the CPU runs in the faster library, and hands the solver its gradient as two thin factors.

    Equal up to rounding.
    """

    def match(graph: Graph, node: Node) -> Fused | None:
        layer = node.layer
        if not isinstance(layer, InnerProduct) or layer.param.transpose:
            return None
        return WideInnerProduct([node]) if layer.blobs[0].is_cpu and layer.blobs[0].numel() >= WIDE else None

    return fusing(graph, match)


class WideInnerProduct(Fused):
    def forward(self, *bottoms: Tensor) -> Tensor:
        x = bottoms[0].flatten(self.layer.param.axis)
        return wide_product(x.reshape(-1, x.shape[-1]), *self.layer.blobs).view(*x.shape[:-1], len(self.layer.blobs[0]))


def wide_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x·Wᵀ + b, where a row of W is one output's weights in the order in which they lie in memory."""
    return _WideProduct.apply(x, weight, bias)


class _WideProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        precision = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        x, matrix = x.to(precision), as_matrix(weight.detach()).to(precision)
        context.save_for_backward(x, matrix)
        context.weight = weight
        y = product(x, matrix.T)
        return y if bias is None else y.add_(bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, matrix), weight, given = context.saved_tensors, context.weight, gradients[0]
        for_x, for_weight, for_bias = context.needs_input_grad
        of_weight = None
        if for_weight and not (isinstance(weight, Blob) and weight.add_factors(given, x)):
            of_weight = product(given.T, x).as_strided(weight.shape, weight.stride())
        return product(given, matrix) if for_x else None, of_weight, given.sum(0) if for_bias else None
