"""The small graph between a net's definition and its execution."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol, cast

from torch import Tensor

from recaffe.errors import NetError, RecaffeError
from recaffe.layers.blob import Blob, owner_of
from recaffe.layers.layer import Layer, Shape, Tops


class Value(NamedTuple):
    """One state of a blob. A layer that works in place makes the next version."""

    blob: str
    version: int = 0


class Operation(Protocol):
    """A layer, or what a rewrite puts in the place of some."""

    @property
    def place(self) -> str: ...

    def shapes(self, *bottoms: Shape) -> list[Shape]: ...

    def forward(self, *bottoms: Tensor) -> Tops: ...


@dataclass(eq=False)
class Node:
    layer: Operation
    bottoms: tuple[Value, ...]
    tops: tuple[Value, ...]
    detached: frozenset[int] = frozenset()
    """The positions of the bottoms that get no gradient."""
    checks_shapes: bool = True
    _checked: list[Shape] | None = field(default=None, init=False, repr=False)

    def run(self, *bottoms: Tensor) -> tuple[Tensor, ...]:
        if self.detached:
            bottoms = tuple(x.detach() if index in self.detached else x for index, x in enumerate(bottoms))
        try:
            shapes: list[Shape] = [x.shape for x in bottoms]
            if self.checks_shapes and shapes != self._checked:
                self.layer.shapes(*map(tuple, shapes))
                self._checked = shapes
            tops = self.layer.forward(*bottoms)
        except RecaffeError as error:
            raise blamed(self.layer.place, error) from None
        return (tops,) if isinstance(tops, Tensor) else tops


@dataclass(frozen=True)
class Graph:
    """Nodes in the order in which they run. Each value is made once."""

    nodes: tuple[Node, ...]
    kept: frozenset[Value]
    """What a run returns. Any other value may be freed, or never made."""
    learning: bool = True
    """Whether gradients will be taken through a run."""

    def run(self, given: Mapping[Value, Tensor]) -> dict[Value, Tensor]:
        """A node whose tops are all given is passed over. A given value is never written to."""
        values = dict(given)
        for node, dead in self._schedule:
            if not (given and node.tops and all(top in given for top in node.tops)):
                made = node.run(*[values[bottom] for bottom in node.bottoms])
                values.update((top, x) for top, x in zip(node.tops, made, strict=False) if top not in given)
                del made
            for value in dead:
                del values[value]
        return values

    def shapes(self, given: Mapping[Value, Shape]) -> dict[Value, Shape]:
        """Every value's shape, without running anything."""
        shapes = dict(given)
        for node in self.nodes:
            try:
                made = node.layer.shapes(*[shapes[bottom] for bottom in node.bottoms])
            except RecaffeError as error:
                raise blamed(node.layer.place, error) from None
            shapes.update((top, shape) for top, shape in zip(node.tops, made, strict=False) if top not in given)
        return shapes

    @cached_property
    def readers(self) -> Mapping[Value, list[Node]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for bottom in node.bottoms:
                readers[bottom].append(node)
        return readers

    @cached_property
    def makers(self) -> Mapping[Value, Node]:
        return {top: node for node in self.nodes for top in node.tops}

    def only_reader(self, node: Node) -> Node | None:
        """The one node that sees this one's one top, which may therefore vanish between them."""
        if len(node.tops) != 1 or node.tops[0] in self.kept:
            return None
        readers = self.readers[node.tops[0]]
        return readers[0] if len(readers) == 1 and not readers[0].detached else None

    def with_blobs(self, given: Mapping[Blob, Tensor]) -> "Graph":
        """A plain graph on other tensors than its layers' own, for tracing. It checks no shape."""

        def twin(node: Node) -> Node:
            layer = cast(Layer, node.layer)
            blobs = [given[owner_of(blob)].view(blob.shape) for blob in layer.blobs]
            return replace(node, layer=layer.with_blobs(blobs), checks_shapes=False)

        return replace(self, nodes=tuple(map(twin, self.nodes)))

    def replacing(self, replacements: Mapping[Node, Iterable[Node]]) -> "Graph":
        return replace(self, nodes=tuple(new for node in self.nodes for new in replacements.get(node, [node])))

    @cached_property
    def _schedule(self) -> list[tuple[Node, list[Value]]]:
        """Each node, with the values that nothing needs after it."""
        last_use = {value: node for node in self.nodes for value in (*node.tops, *node.bottoms)}
        dead = defaultdict(list)
        for value, node in last_use.items():
            if value not in self.kept:
                dead[node].append(value)
        return [(node, dead[node]) for node in self.nodes]


def blamed(place: str, error: RecaffeError) -> RecaffeError:
    """The error with the layer named first. A NetError's message goes on from the name, as in `has no kernel_size`."""
    if getattr(error, "names_layer", False):
        return error
    named = type(error)(f"{place} {error}" if isinstance(error, NetError) else f"{place}: {error}")
    named.names_layer = True  # type: ignore[attr-defined]
    return named
