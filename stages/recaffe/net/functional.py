"""A net as a plain function, for tracing and compiling."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from recaffe.layers.blob import owner_of
from recaffe.net.graph import Graph, Value
from recaffe.net.network import Network


class PureNet:
    """`outputs, blobs = pure(inputs, blobs)` runs the plain graph, and changes neither its arguments nor the net.

    Blobs are in the order of `net.stored_blobs`, and come back with BatchNorm's new sums. No shape is checked, since
    that would tie a trace to its sizes. Any batches and random draws are those of the net's present step.
    """

    def __init__(self, net: Network) -> None:
        self.net = net
        self.inputs = [name for name in net.inputs if name not in net.outputs]
        self.outputs = [name for name in net.outputs if name not in net.inputs]

    def blobs(self) -> list[Tensor]:
        """The net's own, as the plain tensors that tracing takes."""
        return [blob.detach().as_subclass(Tensor) for blob in self.net.stored_blobs]

    def __call__(
        self, inputs: Sequence[Tensor], blobs: Sequence[Tensor], forced: Mapping[str, Tensor] | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`forced` stands in for the tops of these names."""
        net = self.net
        given = dict(zip(net.stored_blobs, blobs, strict=True))
        for layer in net.layers:
            if layer.updates_blobs:
                given |= {owner_of(blob): given[owner_of(blob)].clone() for blob in layer.blobs}
        computing = [node for layer, node in zip(net.layers, net.graph.nodes, strict=True) if not layer.is_input]
        graph = Graph(tuple(computing), frozenset(outputs := list(map(net.value, self.outputs))))
        named = {**dict(zip(self.inputs, inputs, strict=True)), **(forced or {})}
        values = graph.with_blobs(given).run({Value(name): x for name, x in named.items()})
        return [values[value] for value in outputs], list(given.values())
