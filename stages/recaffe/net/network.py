"""A NetParameter as a torch module."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from recaffe.errors import NetError, shape_text, suggestion
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.weights import write_weights
from recaffe.layers.blob import Blob, lent, owner_of
from recaffe.layers.forks.doubts import Doubts
from recaffe.layers.forks.lowering import with_darknet_pooling
from recaffe.layers.layer import Context, Layer
from recaffe.net.compiling import compiled
from recaffe.net.definition import check_types, for_state, net_state, with_splits
from recaffe.net.delegation import delegated
from recaffe.net.graph import Graph, Value
from recaffe.net.hardware import prepare_process
from recaffe.net.rewrites import rewritten
from recaffe.net.rewrites.layout import lay_out_weights
from recaffe.net.wiring import Wiring


class Network(nn.Module):
    """`net({"data": x})` makes one pass and returns the outputs by name.

    `state` is a phase or a whole NetState. With `fast` off, the plain graph runs: one node per layer.
    `sharing` has the effect of `share_with`, without first filling the blobs that it replaces.
    """

    compiles = False
    """Whether passes that take gradients go through `torch.compile`. Set it before the first."""
    delegates = False
    """Whether other passes on the CPU go to OpenVINO, once there have been many. Their last bits then change."""

    def __init__(
        self,
        definition: schema.NetParameter,
        state: int | schema.NetState = schema.TEST,
        context: Context | None = None,
        fast: bool = True,
        sharing: "Network | None" = None,
    ) -> None:
        super().__init__()
        self.context = context or Context()
        self.fast = fast
        source = self.context.source
        selected = for_state(definition, net_state(definition, state) if isinstance(state, int) else state, source)
        check_types(selected, source)
        self.definition = with_splits(selected, source)
        self.training = selected.state.phase == schema.TRAIN

        wiring = self._wired(unfilled={layer.name for layer in sharing.layers} if sharing else set())
        self.layers: list[Layer] = wiring.layers
        self.registered_layers = nn.ModuleList(self.layers)
        self.values = wiring.latest
        """The last value of each blob, by the blob's name."""
        self.shapes = wiring.shapes
        """As they were when the net was built."""
        self.loss_weights = wiring.loss_weights
        self.inputs = [top for layer in self.layers if layer.is_input for top in layer.spec.top]
        read = {bottom for node in wiring.nodes for bottom in node.bottoms}
        self.outputs = sorted((name for name, value in self.values.items() if value not in read), key=str.encode)
        self.graph = Graph(tuple(wiring.nodes), frozenset([*map(self.value, self.outputs), *self.loss_weights]))
        """The plain graph, which keeps the outputs and the terms of the loss."""
        self._plans: dict[tuple[frozenset[Value], bool, bool], Graph] = {}
        self.doubts = Doubts(self.definition, self.layers, source)
        self.stored_blobs = self._distinct_blobs()
        """In the order of a solverstate's history, with frozen ones, and with shared ones once."""
        if sharing:
            self.share_with(sharing)
        elif fast and self.training:
            lay_out_weights(self.layers)

    def _wired(self, unfilled: set[str]) -> Wiring:
        try:
            return Wiring(self.definition, self.context, unfilled)
        except NetError:
            with suppress(NetError):
                if with_darknet_pooling(self.definition):
                    return Wiring(self.definition, self.context, unfilled)
            raise

    def train(self, mode: bool = True) -> Self:
        """In a training net, a layer whose own phase is TEST stays in it."""
        self.training = mode
        for layer in self.layers:
            layer.training = mode and (layer.spec.phase == schema.TRAIN or self.definition.state.phase == schema.TEST)
        self._plans.clear()
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Built anew, since layers hold open files and threads, and plans hold weights in oneDNN's own form."""
        twin = type(self)(self.definition, self.definition.state, replace(self.context), self.fast)
        twin.delegates = self.delegates
        for ours, theirs in zip(self.stored_blobs, twin.stored_blobs, strict=True):
            theirs.assign(ours.read())
            memo[id(ours)] = theirs.requires_grad_(ours.requires_grad)
        return twin if twin.training == self.training else twin.train(self.training)

    def value(self, name: str) -> Value:
        if name not in self.values:
            raise NetError(f'{self.context.source or "The net"} has no blob "{name}". {suggestion(name, self.values)}')
        return self.values[name]

    def plan(self, kept: frozenset[Value]) -> Graph:
        """The graph that runs when these values are wanted, in torch's present modes of gradient and precision."""
        purpose = kept, torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
        if (plan := self._plans.get(purpose)) is None:
            plain = Graph(self.graph.nodes, kept, learning=torch.is_grad_enabled())
            plan = self._plans[purpose] = self._faster(plain) if self.fast else plain
        return plan

    def _faster(self, plain: Graph) -> Graph:
        if plain.learning:
            return compiled(plain) if self.compiles else rewritten(plain)
        delegates = self.delegates and not self.training and self.context.device.type == "cpu"
        return delegated(plain) if delegates else rewritten(plain)

    def prepare(self) -> None:
        """Before any layer runs."""
        prepare_process(self.context.device)
        for blob in lent(self.stored_blobs):
            blob.take_writes()
        self.doubts.check()

    def run(
        self, given: Mapping[Value, Tensor] | None = None, kept: frozenset[Value] | None = None
    ) -> dict[Value, Tensor]:
        """One pass, at the context's step, which it advances."""
        self.prepare()
        values = self.plan(self.graph.kept if kept is None else kept).run(given or {})
        self.context.step += 1
        return values

    def forward(
        self, inputs: Mapping[str, Tensor] | None = None, blobs: Iterable[str] | None = None
    ) -> dict[str, Tensor]:
        """Torch's fused optimisers and `.data` change weights unseen, so none that were folded or packed are kept."""
        self._plans.clear()
        return self.compute(inputs, blobs)

    def compute(self, inputs: Mapping[str, Tensor] | None, blobs: Iterable[str] | None) -> dict[str, Tensor]:
        wanted = {name: self.value(name) for name in (self.outputs if blobs is None else blobs)}
        given = {Value(self.value(name).blob): x for name, x in (inputs or {}).items()}
        values = self.run(given, frozenset(wanted.values()))
        return {name: values[value] for name, value in wanted.items()}

    def loss(self, values: Mapping[Value, Tensor]) -> Tensor:
        """The weighted sum of the terms of the loss, from what `run` returned."""
        terms = [_weighted_sum(values[value], weight) for value, weight in self.loss_weights.items()]
        return sum(terms[1:], terms[0]) if terms else torch.zeros((), device=self.context.device)

    def weights(self) -> dict[str, list[np.ndarray]]:
        """Each layer's arrays. They may share the net's memory."""
        return {
            layer.name: [owner_of(blob).read().reshape(blob.shape) for blob in layer.blobs]
            for layer in self.layers
            if layer.blobs
        }

    def save(self, path: PathLike) -> None:
        weights = self.weights()
        self.doubts.check_folded()  # The new file would pass for folded.
        write_weights(path, self.definition, weights)

    def share_with(self, other: "Network") -> None:
        """From now on, uses the blobs of the other net's layers of the same names."""
        theirs = {layer.name: layer.blobs for layer in other.layers if layer.blobs}
        replacements = {}
        self.adapt_to(theirs)
        self.doubts.follow(other.doubts)
        for layer in self.layers:
            blobs = theirs.get(layer.name, layer.blobs)
            ours, found = (", ".join(shape_text(blob.shape) for blob in group) for group in (layer.blobs, blobs))
            if ours != found:
                raise NetError(
                    f"{layer.place} needs blobs ({ours}), but the net that it shares with has ({found}). Rename it."
                )
            if layer.name in theirs:
                replacements.update({id(old): new for old, new in zip(layer.blobs, blobs, strict=True)})
        for layer in self.layers:
            layer.hold([replacements.get(id(blob), blob) for blob in layer.blobs])
        self.stored_blobs = self._distinct_blobs()
        self._plans.clear()

    def adapt_to(self, weights: Mapping[str, Sequence[np.ndarray | Tensor]]) -> None:
        """Before these are copied in. Some of the forks' layers learn only from them what their blobs are."""
        for layer in self.layers:
            if layer.name in weights:
                layer.adapt_to(weights[layer.name])
        self._plans.clear()

    def _distinct_blobs(self) -> list[Blob]:
        return list(dict.fromkeys(owner_of(blob) for layer in self.layers for blob in layer.blobs))


def outline(definition: schema.NetParameter, source: PathLike | None = None) -> Network:
    """A test net with shapes but no values, which costs no memory."""
    return Network(definition, context=Context(device=torch.device("meta"), source=source), fast=False)


def _weighted_sum(x: Tensor, weight: float) -> Tensor:
    total = x.sum(dtype=torch.float32) if x.ndim else x.float()
    return total if weight == 1 else weight * total
