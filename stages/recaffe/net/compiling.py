"""A training graph under `torch.compile`, in the place of our own rewrites. Data, loss and update stay outside."""

from collections.abc import Sequence

from torch import Tensor

from recaffe.layers.internals import compiled_by_its_operations
from recaffe.net.graph import Graph, Node
from recaffe.net.stretches import Stretch, in_stretches


def compiled(graph: Graph) -> Graph:
    """Equal up to rounding."""
    return in_stretches(graph, Compiled)


class Compiled(Stretch):
    def __init__(self, nodes: Sequence[Node], within: Graph) -> None:
        super().__init__(nodes, within)

        def function(bottoms: list[Tensor], blobs: list[Tensor]) -> list[Tensor]:
            return list(self.through(self.chain.with_blobs(dict(zip(self.blobs, blobs, strict=True))), *bottoms))

        self._run = compiled_by_its_operations(function)  # Dynamo could not read the layers' protobuf.

    def forward(self, *bottoms: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._run(list(bottoms), [blob.as_subclass(Tensor) for blob in self.blobs]))
