"""The `data` of a net's blobs. The user reads and writes Buffers, never the engine's tensors."""

from collections.abc import Iterable, Sequence

from torch import Tensor

from recaffe.layers.layer import Layer
from recaffe.layers.sources import DummyData
from recaffe.net.graph import Node, Value
from recaffe.net.network import Network
from recaffe.pycaffe.buffers import Buffer
from recaffe.pycaffe.replay.passes import Pass


class Memory:
    def __init__(self, net: Network) -> None:
        self.layers: dict[Node, Layer] = dict(zip(net.graph.nodes, net.layers, strict=True))
        self.graph, self.context, self.final, self.shapes = net.graph, net.context, net.values, net.shapes
        self.last = self.new_pass()
        self.inputs = {top.blob: top for node, layer in self.layers.items() for top in _writable_tops(node, layer)}
        self.buffers: dict[str, Buffer] = {}
        """Of the inputs, of the blobs looked at since the last pass, and of those whose arrays are still held."""
        self._roots: dict[str, str] = {}
        for node, layer in self.layers.items():
            if layer.is_alias and all(self.final[v.blob] == v for v in (*node.bottoms, *node.tops)):
                self._roots.update((top.blob, self._root(node.bottoms[0].blob)) for top in node.tops)

    def new_pass(self) -> Pass:
        return Pass(self.layers, self.context, self.shapes)

    def buffer(self, name: str) -> Buffer:
        name = self._root(name)
        if name not in self.buffers:
            self.buffers[name] = Buffer.of(self.last.tensor(self._version(name)))
        return self.buffers[name]

    def given(self) -> dict[Value, Tensor]:
        """Copies, because the user may write the next input before looking at the results of this one."""
        return {value: self.buffer(name).copy_on(self.context.device) for name, value in self.inputs.items()}

    def refresh(self, written: Iterable[str]) -> None:
        """After a pass: overwrites the arrays that the user still holds, and lets the others go."""
        for name in self.buffers.keys() & written:
            if self.inputs.get(name) == self._version(name):
                continue
            if self.buffers[name].is_held or name in self.inputs:
                self.buffers[name].assign(self.last.tensor(self._version(name)))
            else:
                del self.buffers[name]

    def run_layers(self, nodes: Sequence[Node]) -> None:
        """Runs part of the plain graph on what the blobs hold now, with all that the user has written to them."""
        record = self.last
        record.fill_gaps()
        for name, buffer in self.buffers.items():
            record.values[self._version(name)] = buffer.copy_on(self.context.device)
        for node in nodes:
            bottoms = [self._content(bottom.blob) for bottom in node.bottoms]
            record.values.update(zip(node.bottoms, bottoms, strict=True))
            record.note_state(node)
            for top, x in zip(node.tops, node.run(*bottoms), strict=False):
                record.values[top] = self._content(top.blob) if self.inputs.get(top.blob) == top else x
                record.versions[top.blob] = top
        self.refresh({top.blob for node in nodes for top in node.tops})

    def reshape(self) -> None:
        """Gives every blob the shape that follows from the inputs'. Those that change hold no useful values."""
        inputs = {value: self.buffer(name).shape for name, value in self.inputs.items()}
        self.shapes = self.graph.shapes(inputs)
        if any(self.last.tensor(value).shape != shape for value, shape in inputs.items()):
            self.last = self.new_pass()
            for name, buffer in self.buffers.items():
                buffer.reshape(self.shapes[self.final[name]])

    def _content(self, name: str) -> Tensor:
        return self.last.tensor(self._version(self._root(name)))

    def _root(self, name: str) -> str:
        """As in Caffe, the tops of a Split are its bottom's memory."""
        return self._roots.get(name, name)

    def _version(self, name: str) -> Value:
        return self.last.versions.get(name) or self.final.get(name) or Value(name)


def _writable_tops(node: Node, layer: Layer) -> Sequence[Value]:
    """Caffe fills a constant DummyData top only once, so old nets use one as an input."""
    if isinstance(layer, DummyData):
        return [top for top, filler in zip(node.tops, layer.fillers, strict=True) if filler.type == "constant"]
    return node.tops if layer.is_input else ()
