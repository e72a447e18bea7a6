"""The `diff` of a net's blobs and weights."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from recaffe.layers.blob import Blob, owner_of
from recaffe.layers.layer import Layer, Shape
from recaffe.net.graph import Node
from recaffe.net.network import Network
from recaffe.pycaffe.buffers import Buffer
from recaffe.pycaffe.python_layer import PythonLayer
from recaffe.pycaffe.replay.passes import Pass
from recaffe.tools.gradients import backward_paths, gradients_of


class Diffs:
    def __init__(self, net: Network) -> None:
        self._paths = backward_paths(net)
        self._forced = net.definition.force_backward
        self._loss_weights = {value.blob: weight for value, weight in net.loss_weights.items()}
        self._blobs: dict[str, Buffer] = {}
        self.weights: dict[Blob, Buffer] = {}
        self._owed: Pass | None = None
        """A solver's pass, whose blobs' diffs the engine did not keep."""

    def of_blob(self, name: str, shape: Shape) -> Buffer:
        self.settle()
        buffer = self._blobs.setdefault(name, Buffer())
        if buffer.shape != shape:
            buffer.reshape(shape)
            if name in self._loss_weights:
                buffer.tensor.fill_(self._loss_weights[name])
        return buffer

    def of_weight(self, blob: Blob) -> Buffer:
        if blob not in self.weights:
            self.weights[blob] = Buffer(blob.shape)
        return self.weights[blob]

    def set_weights(self, diffs: Mapping[Blob, Tensor]) -> None:
        for blob, diff in diffs.items():
            self.weights.setdefault(blob, Buffer()).assign(diff)

    def clear(self) -> None:
        """As a solver's iteration begins. Only the arrays that the user holds stay."""
        self._owed = None
        self._blobs = {name: buffer for name, buffer in self._blobs.items() if buffer.is_held}
        self.weights = {blob: buffer for blob, buffer in self.weights.items() if buffer.is_held}
        for buffer in self.weights.values():
            buffer.tensor.zero_()

    def owe(self, record: Pass) -> None:
        self._owed = record
        if self._blobs:
            self.settle()

    def settle(self) -> None:
        record, self._owed = self._owed, None
        if record:
            for node in reversed(self._paths):
                layer = record.layers[node]
                if isinstance(layer, PythonLayer):
                    self._store_bottoms(node, layer.last_gradients(self._paths[node]))
                else:
                    weights = [weight.detach() for weight in record.weights_of(node)]
                    self._store_bottoms(node, self._gradients(record, node, weights))

    def backward(self, record: Pass, nodes: Sequence[Node]) -> None:
        """As in Caffe, it overwrites the bottoms' diffs, and adds to the weights'."""
        self.settle()
        for node in filter(self._paths.__contains__, reversed(nodes)):
            layer = record.layers[node]
            weights = [blob.detach().requires_grad_(self._learns(layer, blob)) for blob in layer.blobs]
            if isinstance(layer, PythonLayer):
                gradients = layer.call_backward(self._top_diffs(record, node), self._paths[node])
            else:
                gradients = self._gradients(record, node, weights)
            self._store_bottoms(node, gradients)
            for blob, gradient in zip(map(owner_of, layer.blobs), gradients[len(node.bottoms) :], strict=True):
                if gradient is not None:
                    self.of_weight(blob).tensor.add_(gradient.reshape(blob.shape).cpu())

    def _learns(self, layer: Layer, blob: Tensor) -> bool:
        return bool(owner_of(blob).lr_mult) or (self._forced and not layer.keeps_statistics)

    def _gradients(self, record: Pass, node: Node, weights: list[Tensor]) -> list[Tensor | None]:
        bottoms = [
            record.tensor(bottom).detach().float().requires_grad_(wanted)
            for bottom, wanted in zip(node.bottoms, self._paths[node], strict=True)
        ]
        with torch.enable_grad():
            tops = record.rerun(node, bottoms, weights)
        return gradients_of([*bottoms, *weights], tops, self._top_diffs(record, node))

    def _top_diffs(self, record: Pass, node: Node) -> list[Tensor]:
        buffers = [self.of_blob(top.blob, tuple(record.tensor(top).shape)) for top in node.tops]
        return [buffer.copy_on(record.context.device) for buffer in buffers]

    def _store_bottoms(self, node: Node, gradients: Sequence[Tensor | None]) -> None:
        for bottom, gradient in zip(node.bottoms, gradients, strict=False):
            if gradient is not None:
                self._blobs.setdefault(bottom.blob, Buffer()).assign(gradient)
