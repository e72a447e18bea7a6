"""Crops that keep a map's memory layout in its gradient."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from recaffe.layers.shaping import Crop
from recaffe.net.graph import Graph
from recaffe.net.rewrites.fused import Fused, fusing


def crop_by_copying(graph: Graph) -> Graph:
    """A slice's gradient is never channels-last, which sends the layer before it down a slow path. Exact."""
    return fusing(graph, lambda _, node: DenseCrop([node]) if graph.learning and isinstance(node.layer, Crop) else None)


class DenseCrop(Fused):
    def forward(self, *bottoms: Tensor) -> Tensor:
        x, reference = bottoms
        corner = [offset for offset in self.layer.offsets(x.ndim) if offset is not None]
        return cropped(x, corner, reference.shape[-len(corner) :])


def cropped(x: Tensor, corner: Sequence[int], size: Sequence[int]) -> Tensor:
    """A dense copy of a part of the last axes."""
    axes = zip(corner, size, x.shape[-len(size) :], strict=True)
    pads = [pad for start, wanted, whole in reversed(list(axes)) for pad in (-start, start + wanted - whole)]
    return F.pad(x, pads) if any(pads) else x
