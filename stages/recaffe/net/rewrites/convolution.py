"""A Convolution and the pointwise layers after it, by the method that suits its shape."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.layers.activations import ReLU
from recaffe.layers.arithmetic import Scale
from recaffe.layers.blob import Blob, Derived, without_dust
from recaffe.layers.internals import onednn_convolution, onednn_packed
from recaffe.layers.layer import Shape
from recaffe.layers.normalisation import BatchNorm
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.fused import Fused, extended, fusing
from recaffe.net.rewrites.layout import bias_of, channels_last, in_float32, is_planar_convolution
from recaffe.net.rewrites.normalisation import is_affine, scales_channels
from recaffe.net.rewrites.unfolding import unfolded_convolution
from recaffe.net.rewrites.winograd import TILE, winograd_convolution, winograd_weights

WINOGRAD_CHANNELS = 128 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 64
"""With fewer, the transforms cost what the products save. Wider vectors speed up only the products."""
WINOGRAD_TILES = {True: 48, False: 24}
"""By whether the weights are being learned. With fewer, moving the fourfold weights costs more than it saves."""
HEAVY_WEIGHTS = {True: 2**18, False: 2**23}
"""Likewise. oneDNN copies weights into a layout of its own: at each step while they are learned, and otherwise once."""


def fuse_convolutions(graph: Graph) -> Graph:
    """Runs each Convolution channels-last, with the ReLU after it. Where nothing is being learned, BatchNorm and Scale
    between the two are folded into its weights. Equal up to rounding.

    The method depends on shapes and on the processor's kind, never on a timing, so that runs repeat bit for bit.
    """

    def match(graph: Graph, node: Node) -> Fused | None:
        if not is_planar_convolution(node.layer):
            return None
        chain = [node]
        if not graph.learning:
            chain = extended(graph, chain, lambda layer: isinstance(layer, BatchNorm) and not layer.updates_blobs)
            chain = extended(graph, chain, scales_channels)
            chain = extended(graph, chain, is_affine)
        return FusedConvolution(extended(graph, chain, _can_rectify_in_place), graph.learning)

    return fusing(graph, match)


def with_folded_weights(graph: Graph) -> Graph:
    """Still a plain graph, but with the BatchNorm and Scale after each Convolution in a copy of its weights."""
    replacements: dict[Node, list[Node]] = {}
    for node in fuse_convolutions(replace(graph, learning=False)).nodes:
        if isinstance(fused := node.layer, FusedConvolution) and fused.folds:
            first, *folded = fused.chain.nodes[: None if fused.slope is None else -1]
            layer = fused.layer.with_blobs([Blob(x, requires_grad=False) for x in fused.weights() if x is not None])
            replacements |= {first: [Node(layer, first.bottoms, folded[-1].tops)], **{each: [] for each in folded}}
    return graph.replacing(replacements)


def _can_rectify_in_place(layer: object) -> bool:
    """With a slope below zero, the top would not tell the gradient which inputs were negative."""
    return isinstance(layer, ReLU) and layer.param.negative_slope >= 0


class FusedConvolution(Fused):
    def __init__(self, chain: Sequence[Node], learning: bool) -> None:
        super().__init__(chain)
        self.learning = learning
        self.slope = self.members[-1].param.negative_slope if isinstance(self.members[-1], ReLU) else None
        self.sources = [blob for member in self.members for blob in member.blobs]
        self.folds = len(self.sources) > len(self.layer.blobs)
        self._folded = Derived(self._fold)
        self._transformed = Derived(lambda: winograd_weights(self.weights()[0]))
        self._packed: Derived[Tensor] | None = None
        self.choice = lru_cache(maxsize=64)(self._choose)

    def _choose(self, bottom: Shape) -> tuple[str, Shape]:
        """The method for a bottom of this shape, and the top's height and width."""
        [top] = self.layer.shapes(tuple(bottom))
        return self._best_method(top), top[2:]

    def _best_method(self, top: Shape) -> str:
        layer, window = self.layer, self.layer.window
        if not layer.blobs[0].is_cpu or not top[0]:
            return "direct"
        is_mixed = torch.is_autocast_enabled("cpu")
        if is_mixed and self.learning and 1 < layer.groups == layer.inputs and max(window.stride) > 1:
            return "float32"
        tiles = top[0] * math.prod(-(-side // TILE) for side in top[2:])
        if (
            not is_mixed
            and (window.kernel, window.stride, window.dilation) == ((3, 3), (1, 1), (1, 1))
            and min(layer.inputs, layer.outputs) // layer.groups >= WINOGRAD_CHANNELS
            and tiles >= WINOGRAD_TILES[self.learning]
        ):
            return "winograd"
        if (
            (layer.groups, window.dilation) == (1, (1, 1))
            and layer.blobs[0].numel() >= HEAVY_WEIGHTS[self.learning]
            and top[0] * math.prod(top[2:]) <= layer.outputs
        ):
            return "unfolded"
        return "direct" if is_mixed or self.learning or not torch.backends.mkldnn.is_available() else "packed"

    def forward(self, *bottoms: Tensor) -> Tensor:
        x, window = bottoms[0], self.layer.window
        weight, bias = self.weights()
        method, size = self.choice(x.shape)
        match method:
            case "packed":
                self._packed = self._packed or Derived(partial(self._pack, x.shape))  # Any shape can use the first's.
                packed = self._packed.of(self.sources)
                return onednn_convolution(channels_last(x), packed, bias, window, self.layer.groups, self.slope)
            case "winograd":
                transformed = None if self.learning else self._transformed.of(self.sources)
                y = winograd_convolution(x, weight, bias, window, size, transformed)
            case "unfolded":
                y = unfolded_convolution(x, weight, bias, window, size)
            case "float32":
                y = in_float32(self.layer.convolve, x, weight, bias)
            case _:
                y = self.layer.convolve(channels_last(x), weight, bias)
        if self.slope is None:
            return y
        return F.leaky_relu_(y, self.slope) if self.slope else y.relu_()

    def weights(self) -> tuple[Tensor, Tensor | None]:
        if self.folds:
            return self._folded.of(self.sources)
        return self.layer.blobs[0], bias_of(self.layer)

    def _fold(self) -> tuple[Tensor, Tensor]:
        weight, *biases = self.layer.blobs
        factor, bias = weight.new_ones(len(weight)), biases[0] if biases else weight.new_zeros(len(weight))
        for member in self.members:
            if isinstance(member, BatchNorm):
                mean, variance = member.stored_statistics()
                factor = (variance + member.param.eps).rsqrt()
                bias = (bias - mean) * factor
            elif isinstance(member, Scale):
                scale, *shift = member.blobs
                factor, bias = factor * scale, bias * scale + sum(shift)
            elif member.is_affine:
                scale, offset = member.affine()
                factor, bias = factor * scale, bias * scale + offset
        return weight * factor.view(-1, 1, 1, 1), bias

    def _pack(self, bottom: Shape) -> Tensor:
        return onednn_packed(without_dust(self.weights()[0]), self.layer.window, self.layer.groups, bottom)
