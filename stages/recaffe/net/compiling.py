"""A training graph under `torch.compile`, in the place of our own rewrites. Data, loss and update stay outside."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from torch import Tensor

from recaffe.layers.blob import owner_of
from recaffe.layers.internals import compiled_by_its_operations
from recaffe.layers.layer import Shape
from recaffe.net.graph import Graph, Node


def compiled(graph: Graph) -> Graph:
    """Each run of layers that are mere functions of their bottoms and blobs is one node. Equal up to rounding."""
    nodes: list[Node] = []
    for is_traceable, group in groupby(graph.nodes, lambda node: _is_traceable(node.layer)):
        run = list(group)
        if is_traceable:
            operation = Compiled(run, graph)
            run = [Node(operation, operation.bottoms, operation.tops)]
        nodes += run
    return Graph(tuple(nodes), graph.kept)


def _is_traceable(layer: Any) -> bool:
    """A trace would keep one step's random draws, and cannot look at indices or wait for other ranks."""
    is_apart = layer.is_random or layer.is_loss or layer.checked or layer.stateful or layer.runs_code
    return bool(layer.spec.bottom) and not is_apart


class Compiled:
    place = "compile"

    def __init__(self, nodes: Sequence[Any], within: Graph) -> None:
        made = [top for node in nodes for top in node.tops]
        self.bottoms = tuple(dict.fromkeys(bottom for node in nodes for bottom in node.bottoms if bottom not in made))
        self.tops = tuple(top for top in made if top in within.kept or not set(within.readers[top]) <= set(nodes))
        self.part = Graph(tuple(nodes), frozenset(self.tops))
        self.blobs = list(dict.fromkeys(owner_of(blob) for node in nodes for blob in node.layer.blobs))

        def function(bottoms: list[Tensor], blobs: list[Tensor]) -> list[Tensor]:
            twin = self.part.with_blobs(dict(zip(self.blobs, blobs, strict=True)))
            values = twin.run(dict(zip(self.bottoms, bottoms, strict=True)))
            return [values[top] for top in self.tops]

        self._run = compiled_by_its_operations(function)  # Dynamo could not read the layers' protobuf.

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        shapes = self.part.shapes(dict(zip(self.bottoms, bottoms, strict=True)))
        return [shapes[top] for top in self.tops]

    def forward(self, *bottoms: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._run(list(bottoms), [blob.as_subclass(Tensor) for blob in self.blobs]))
