"""One operation in the place of a chain of nodes."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from recaffe.layers.layer import Shape, Tops
from recaffe.net.graph import Graph, Node, Value


class Fused:
    """It has the chain's shapes and errors, and until a subclass knows better, its arithmetic."""

    def __init__(self, chain: Sequence[Node], tops: Sequence[Value] | None = None) -> None:
        self.tops = chain[-1].tops if tops is None else tuple(tops)
        self.chain = Graph(tuple(chain), frozenset(self.tops))
        self.bottoms = tuple(bottom for node in chain for bottom in node.bottoms if bottom not in self.chain.makers)
        self.members: list[Any] = [node.layer for node in chain]
        self.layer = self.members[0]

    @property
    def place(self) -> str:
        return self.layer.place

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        shapes = self.chain.shapes(dict(zip(self.bottoms, bottoms, strict=True)))
        return [shapes[top] for top in self.tops]

    def forward(self, *bottoms: Tensor) -> Tops:
        return self.through(self.chain, *bottoms)

    def through(self, graph: Graph, *bottoms: Tensor) -> tuple[Tensor, ...]:
        """The tops, by way of any graph that equals the chain."""
        values = graph.run(dict(zip(self.bottoms, bottoms, strict=True)))
        return tuple(values[top] for top in self.tops)


def fusing(graph: Graph, match: Callable[[Graph, Node], Fused | None]) -> Graph:
    """The graph with each chain that `match` finds, from its first node on, as one node where its last stood."""
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if node not in replacements and not node.detached and (fused := match(graph, node)):
            if not replacements.keys().isdisjoint(fused.chain.nodes):
                continue
            replacements |= {member: [] for member in fused.chain.nodes}
            replacements[fused.chain.nodes[-1]] = [Node(fused, fused.bottoms, fused.tops)]
    return graph.replacing(replacements)


def extended(graph: Graph, chain: list[Node], fits: Callable[[object], bool]) -> list[Node]:
    """The chain with the one node that reads its end as first bottom, if that node's layer fits."""
    reader = graph.only_reader(chain[-1])
    return [*chain, reader] if reader and reader.bottoms[0] == chain[-1].tops[0] and fits(reader.layer) else chain
