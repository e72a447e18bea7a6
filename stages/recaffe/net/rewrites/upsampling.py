"""Deconvolutions that merely upsample."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from recaffe.layers.blob import Derived
from recaffe.layers.convolution import Deconvolution
from recaffe.layers.layer import Tops
from recaffe.layers.shaping import Crop
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.cropping import cropped
from recaffe.net.rewrites.fused import Fused, extended, fusing
from recaffe.net.rewrites.layout import bias_of, in_float32, is_planar


def upsample_by_channel(graph: Graph) -> Graph:
    """A Deconvolution whose weights do not mix channels, such as a bilinear one, runs on each channel alone, and
    leaves out the border that a Crop after it would cut off. Equal up to rounding.

    It applies to weights that are not being learned, and looks at them again whenever they change.
    """

    def match(graph: Graph, node: Node) -> Fused | None:
        layer = node.layer
        if not (isinstance(layer, Deconvolution) and is_planar(layer) and layer.inputs == layer.outputs):
            return None
        weights = layer.blobs[0]
        if layer.groups not in (1, layer.inputs) or (graph.learning and weights.requires_grad) or weights.is_meta:
            return None
        return Upsampling(
            extended(graph, [node], lambda after: isinstance(after, Crop) and after.offsets(4)[1] is None)
        )

    return fusing(graph, match)


class Upsampling(Fused):
    def __init__(self, chain: Sequence[Node]) -> None:
        super().__init__(chain)
        offsets = self.members[1].offsets(4)[2:] if len(chain) > 1 else [0, 0]
        self.pad = [pad + (offset or 0) for pad, offset in zip(self.layer.window.pad, offsets, strict=True)]
        self.kernels = Derived(self._own_kernels)

    def forward(self, *bottoms: Tensor) -> Tops:
        kernels = self.kernels.of(self.layer.blobs[:1])
        if kernels is None:
            return super().forward(*bottoms)
        x, window = bottoms[0], self.layer.window
        size = self.shapes(*(bottom.shape for bottom in bottoms))[0][2:]
        # Padding takes as much from the far side as from the near one. Torch can give back less than a stride of it.
        padded = list(map(self.layer.top_size, x.shape[2:], window.extent, window.stride, self.pad))
        lacking = [max(wanted - given, 0) for wanted, given in zip(size, padded, strict=True)]
        pad = list(self.pad)
        if min(padded) < 1 or any(rows >= stride for rows, stride in zip(lacking, window.stride, strict=True)):
            pad, lacking = [0, 0], [0, 0]
        bias = bias_of(self.layer)
        y = in_float32(F.conv_transpose2d, x, kernels, bias, window.stride, pad, lacking, len(kernels), window.dilation)
        return cropped(y, [wanted - taken for wanted, taken in zip(self.pad, pad, strict=True)], size)

    def _own_kernels(self) -> Tensor | None:
        """Each channel's kernel on itself, if all the others are zero."""
        weights = self.layer.blobs[0].detach()
        if weights.shape[1] == 1:
            return weights
        own = weights.diagonal().permute(2, 0, 1).unsqueeze(1).contiguous()
        return own if own.count_nonzero() == weights.count_nonzero() else None
