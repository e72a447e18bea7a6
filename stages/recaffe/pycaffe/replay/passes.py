"""The record of a forward pass, from which any value that the fast graph dropped can be made again."""

import copy
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from recaffe.layers.blob import Blob, owner_of
from recaffe.layers.layer import Context, Layer, Shape
from recaffe.net.graph import Node, Value

_RECORDS: weakref.WeakSet["Pass"] = weakref.WeakSet()
"""Of all nets, because nets share weights."""


class Pass:
    """To be replayed, it needs the tops of the sources and of the stateful layers among its `values`."""

    def __init__(self, layers: dict[Node, Layer], context: Context, shapes: Mapping[Value, Shape]) -> None:
        self.layers = layers
        self.shapes = shapes
        """Of the values that have never been made, and so are zeros."""
        self.context = replace(context)
        self.values: dict[Value, Tensor] = {}
        self.versions: dict[str, Value] = {}
        """What a blob holds, where a partial pass may have stopped short of its last in-place layer."""
        self.earlier: dict[Node, Layer] = {}
        """Layers as they were just before they ran."""
        self._weights: dict[Blob, Tensor] = {}
        self._blobs: Sequence[Blob] = ()
        self._has_gaps = False

    def note_state(self, node: Node) -> None:
        """Before the node runs."""
        self.earlier[node] = layer = copy.copy(self.layers[node])
        layer.context = replace(layer.context)

    def finish(self, values: dict[Value, Tensor], blobs: Sequence[Blob]) -> None:
        """Takes what the fast graph has kept. The blobs are those that it used."""
        self.values, self._blobs, self._has_gaps = values, blobs, True
        _RECORDS.add(self)

    def tensor(self, value: Value) -> Tensor:
        if value not in self.values:
            self.fill_gaps()
        if value not in self.values:
            return torch.zeros((), device=self.context.device).expand(self.shapes[value])
        return self.values[value]

    @torch.no_grad()
    def fill_gaps(self) -> None:
        if self._has_gaps:
            for node in self.layers:
                if not all(top in self.values for top in node.tops):
                    tops = self.rerun(node, [self.values[bottom] for bottom in node.bottoms], self.weights_of(node))
                    for top, x in zip(node.tops, tops, strict=False):
                        self.values.setdefault(top, x)
            self._has_gaps = False

    def weights_of(self, node: Node) -> list[Tensor]:
        """As they were in this pass."""
        return [self._weights.get(owner_of(blob), blob).reshape(blob.shape) for blob in self.layers[node].blobs]

    def rerun(self, node: Node, bottoms: Sequence[Tensor], weights: list[Tensor]) -> tuple[Tensor, ...]:
        """Runs a twin of the node's layer, so the net is left as it is."""
        layer = self.earlier.get(node, self.layers[node])
        twin = layer.with_blobs([blob.clone() for blob in weights] if layer.updates_blobs else weights)
        if node not in self.earlier:
            twin.context = self.context
        return Node(twin, node.bottoms, node.tops).run(*[x.float() for x in bottoms])

    def keep(self, changing: set[Blob], copies: dict[Blob, Tensor]) -> None:
        for blob in changing.intersection(self._blobs).difference(self._weights):
            if blob not in copies:
                copies[blob] = blob.detach().clone()
            self._weights[blob] = copies[blob]


def keep_weights(changing: Iterable[Blob]) -> None:
    """Before these blobs change: each pass that used them takes a copy, unless it has one."""
    if _RECORDS and (blobs := set(changing)):
        copies: dict[Blob, Tensor] = {}
        for record in _RECORDS:
            record.keep(blobs, copies)
