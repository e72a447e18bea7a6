"""A Network that runs its fast graph, and yet seems to hold every blob, as a net in Caffe does.

A pass keeps only its sources, its outputs, and the blobs that the user has looked at since the pass before. A look at
any other blob replays the plain graph, with the inputs, the random draws and the weights of that pass.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recaffe.layers.blob import Blob, lent, owner_of
from recaffe.net.graph import Graph, Node, Value
from recaffe.net.network import Network
from recaffe.net.rewrites.layout import lay_out_weights
from recaffe.pycaffe.replay.diffs import Diffs
from recaffe.pycaffe.replay.memory import Memory
from recaffe.pycaffe.replay.passes import keep_weights

MAX_PLANS = 4
"""Each set of watched blobs has its own fast graph, which may hold weights in another form."""


class LiveNetwork(Network):
    def __init__(self, *arguments: Any, sharing: "LiveNetwork | None" = None) -> None:
        super().__init__(*arguments, sharing=sharing)  # type: ignore[misc]
        self.memory, self.diffs = Memory(self), Diffs(self)
        self.is_trained = False
        self.pending_update: Callable[[Diffs | None], None] | None = None
        """A solver's last update, put off until the weights are needed, so that its pass can be replayed for free."""
        self._lenders = [sharing] if sharing else []
        layers = self.memory.layers
        self._stateful = [node for node, layer in layers.items() if layer.stateful and node.bottoms]
        self._self_updating = [layer for layer in self.layers if layer.updates_blobs]
        sources = [node for node in layers if not node.bottoms]
        self._feeds = {node for node in sources if not set(node.tops) <= set(self.memory.inputs.values())}
        self._always_kept = self.graph.kept.union(*(node.tops for node in (*sources, *self._stateful)))
        self._expects_backward = self._needs_layout = False
        self._spare_steps = itertools.count(2**40)

    def run(
        self, given: Mapping[Value, Tensor] | None = None, kept: frozenset[Value] | None = None
    ) -> dict[Value, Tensor]:
        self._before_pass()
        memory = self.memory
        given = {**memory.given(), **(given or {})}
        watched: Iterable[Value] = map(self.value, memory.buffers)
        if self._expects_backward:  # It will need every value, and keeping them is cheaper than a replay.
            watched, self._expects_backward = self.shapes, False
        record = memory.new_pass()
        for node in self._stateful:
            record.note_state(node)
        values = super().run(given, self._always_kept.union(watched, kept or ()))
        self._show_statistics()
        record.finish(dict(values), self.stored_blobs)
        memory.last = record
        keep_weights(lent(self.stored_blobs))
        memory.refresh(self.values)
        return values

    def plan(self, kept: frozenset[Value]) -> Graph:
        if len(self._plans) > MAX_PLANS:
            del self._plans[next(iter(self._plans))]
        return super().plan(kept)

    @torch.no_grad()
    def run_part(self, nodes: Sequence[Node]) -> None:
        """A part without the data layers draws new dropout masks, and leaves the next batch for the next pass."""
        self._before_pass()
        self.diffs.settle()
        self.prepare()
        step, keeps_batch = self.context.step, bool(self._feeds) and self._feeds.isdisjoint(nodes)
        self.context.step = next(self._spare_steps) if keeps_batch else step
        try:
            self.memory.run_layers(nodes)
            self._show_statistics()
        finally:
            self.context.step = step + (not keeps_batch)

    def backward(self, nodes: Sequence[Node]) -> None:
        self.catch_up()
        self.diffs.settle()
        self.prepare()
        self.diffs.backward(self.memory.last, nodes)
        self._expects_backward = True

    def catch_up(self) -> None:
        """Before the weights are used: applies any update that a solver has put off."""
        for net in self, *self._lenders:
            if update := net.pending_update:
                net.pending_update = None
                update(net.diffs)

    def before_change(self, blobs: Sequence[Blob] | None = None) -> None:
        """Before the user may change these weights, or any."""
        self.catch_up()
        keep_weights(self.stored_blobs if blobs is None else blobs)
        for net in self, *self._lenders:
            net._needs_layout = True  # An array that is lent has Caffe's layout, which trains more slowly.

    def begin_iteration(self) -> None:
        """Nobody can look at the last pass any more, so its update needs no copy of the weights."""
        self.memory.last = self.memory.new_pass()
        self.diffs.clear()
        if update := self.pending_update:
            self.pending_update = None
            update(None)
        if self._needs_layout:
            self._needs_layout = False
            self.prepare()
            lay_out_weights(self.layers)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        self.catch_up()
        twin = super().__deepcopy__(memo)
        for name in self.memory.inputs:
            twin.memory.buffer(name).assign(self.memory.buffer(name).tensor)
        return twin

    def weights(self) -> dict[str, list[np.ndarray]]:
        self.catch_up()
        return super().weights()

    def borrow_from(self, other: "LiveNetwork") -> None:
        """`share_with`, for a net that may have run."""
        self.catch_up()
        ours, theirs = (
            {layer.name: [*map(id, layer.blobs)] for layer in net.layers if layer.blobs} for net in (self, other)
        )
        if all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys()):
            return
        self.diffs.settle()
        self.memory.last.fill_gaps()
        self.share_with(other)
        self._lenders += [net for net in (other, *other._lenders) if net not in (self, *self._lenders)]

    def _before_pass(self) -> None:
        self.catch_up()
        keep_weights(owner_of(blob) for layer in self._self_updating for blob in layer.blobs)

    def _show_statistics(self) -> None:
        for layer in self._self_updating:
            for blob in layer.blobs:
                owner_of(blob).show_writes()
