"""Layers with one weight for every pair of input and output."""

import math

from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.layers.indices import IndexCheck
from recaffe.layers.layer import BlobSpec, Layer, Shape, axis_of
from recaffe.layers.registry import register


@register("InnerProduct", bottoms=1, tops=1)
class InnerProduct(Layer):
    """Wx + b, with x flattened from `axis` on. Weights are (outputs, inputs), or the reverse with `transpose`."""

    takes_one_size = True

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        self.inputs = math.prod(bottoms[0][axis_of(bottoms[0], self.param.axis) :])
        shape = (self.param.num_output, self.inputs)
        return _weights_and_bias(self, shape[::-1] if self.param.transpose else shape)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        axis = axis_of(bottoms[0], self.param.axis)
        if math.prod(bottoms[0][axis:]) != self.inputs:
            raise NetError(
                f"was built for {self.inputs} values from axis {axis} on, but its bottom is {shape_text(bottoms[0])}. "
                "Keep the input at the size that the net was built for."
            )
        return [(*bottoms[0][:axis], self.param.num_output)]

    def multiply_adds(self, bottoms: list[Shape], tops: list[Shape]) -> int:
        return math.prod(tops[0]) * self.inputs

    def forward(self, x: Tensor) -> Tensor:
        weight, *bias = self.blobs
        return F.linear(x.flatten(self.param.axis), weight.T if self.param.transpose else weight, *bias)


@register("Embed", bottoms=1, tops=1)
class Embed(Layer):
    """The row of the weights that each value names, plus a bias."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        if not self.param.input_dim:
            raise NetError("needs an input_dim of 1 or more.")
        self.checked: IndexCheck = IndexCheck("index", "Raise input_dim, or correct the data.")
        return _weights_and_bias(self, (self.param.input_dim, self.param.num_output))

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(*bottoms[0], self.param.num_output)]

    def forward(self, x: Tensor) -> Tensor:
        weight, *bias = self.blobs
        rows = F.embedding(self.checked(x.long(), len(weight)), weight)
        return rows + bias[0] if bias else rows


def _weights_and_bias(layer: InnerProduct | Embed, shape: Shape) -> list[BlobSpec]:
    param = layer.param
    if not param.num_output:
        raise NetError("needs a num_output of 1 or more.")
    weights = BlobSpec(shape, param.weight_filler)
    return [weights, BlobSpec((param.num_output,), param.bias_filler)] if param.bias_term else [weights]
