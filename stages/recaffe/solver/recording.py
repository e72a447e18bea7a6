"""A training pass as one CUDA graph. A fast GPU runs a layer in less time than Python takes to ask for it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from recaffe.layers.layer import Layer
from recaffe.net.graph import Graph, Value
from recaffe.net.network import Network

Values = dict[Value, Tensor]
Pass = Callable[[Mapping[Value, Tensor]], tuple[Values, Tensor]]
"""Goes forward from the given values, and backward into the blobs' `grad`. Returns what it kept, and the loss."""

REHEARSALS = 2
"""Plain passes before the recording. They make all that is made only once, and show that the shapes stay."""


def can_record(net: Network) -> bool:
    """Whether all that follows its sources is the same work for the GPU at each pass."""
    if net.context.device.type != "cuda" or net.context.ranks > 1:
        return False
    # A blob that is shared under another shape ties its gradient to the stream on which the net was built.
    has_views = any(not blob.is_leaf for layer in net.layers for blob in layer.blobs)
    others = [layer for layer in net.layers if not _is_source(layer)]
    return not has_views and not any(layer.stateful or layer.reads_values for layer in others)


def _is_source(layer: Layer) -> bool:
    return bool(layer.spec.top) and not layer.spec.bottom and not layer.blobs


class Recorder:
    """Gives the results of `make_pass`, bit for bit. It records once, and gives up for good if the shapes change."""

    def __init__(self, net: Network, make_pass: Pass) -> None:
        self._net, self._make_pass = net, make_pass
        sources = [node for node, layer in zip(net.graph.nodes, net.layers, strict=True) if _is_source(layer)]
        self._sources = Graph(tuple(sources), frozenset(top for node in sources for top in node.tops))
        self._shapes: list[torch.Size] = []
        self._passes, self._is_worthwhile = 0, True
        self._recording: Recording | None = None

    def run(self) -> tuple[Values, Tensor]:
        """The next call may overwrite the values and the gradients."""
        given = self._sources.run({})
        shapes = [x.shape for x in given.values()]
        if self._passes and shapes != self._shapes:
            self._recording, self._is_worthwhile = None, False
        if self._passes == REHEARSALS and self._is_worthwhile and _has_room(self._net.context.device):
            self._recording = Recording(self._net, self._make_pass, given)
        self._shapes, self._passes = shapes, self._passes + 1
        return self._recording.replay(given) if self._recording else self._make_pass(given)


def _has_room(device: torch.device) -> bool:
    """A recording keeps its memory to itself, so a test needs as much again. A pass that fills a GPU gains little."""
    return torch.cuda.mem_get_info(device)[0] > torch.cuda.memory_reserved(device)


class Recording:
    def __init__(self, net: Network, make_pass: Pass, given: Values) -> None:
        self._net, device = net, net.context.device
        self._given = {value: x.detach().clone() for value, x in given.items()}
        self._graph = torch.cuda.CUDAGraph()
        self._generators = {layer: torch.Generator(device) for layer in net.layers if layer.is_random}
        self._statistics = [blob for layer in net.layers if layer.updates_blobs for blob in layer.blobs]

        step, earlier = net.context.step, {blob: blob.grad for blob in net.stored_blobs}
        net.zero_grad()
        for layer, generator in self._generators.items():
            layer.given_draws = generator
            self._graph.register_generator_state(generator)
        with _capturing(self._graph, device):
            self._values, self._loss = make_pass(self._given)
        self._gradients = {blob: blob.grad for blob in net.stored_blobs if blob.grad is not None}

        net.context.step = step
        for blob, gradient in earlier.items():
            blob.grad = gradient
        for layer in self._generators:
            layer.given_draws = None

    def replay(self, given: Values) -> tuple[Values, Tensor]:
        context = self._net.context
        for value, x in given.items():
            self._given[value].copy_(x.detach())
        for layer, generator in self._generators.items():
            generator.manual_seed(layer.seed(context.step, context.rank))
        # With `iter_size`, the sums so far may lie in the memory that the replay writes to.
        sums = {blob: blob.grad.clone() for blob in self._gradients if blob.grad is not None}
        self._graph.replay()
        for blob, gradient in self._gradients.items():
            blob.grad = sums[blob].add_(gradient) if sums else gradient
        torch.autograd.graph.increment_version(self._statistics)
        context.step += 1
        return self._values, self._loss.clone()


class Repeater:
    """For work that changes lists of tensors in place. It is replayed while they stay where they are, as the
    gradients of a recorded pass do."""

    def __init__(self) -> None:
        self._places: list[int] = []
        self._repeats, self._has_recorded = 0, False
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, work: Callable[..., None], *lists: list[Tensor]) -> None:
        device = lists[0][0].device
        places = [x.data_ptr() for tensors in lists for x in tensors] if device.type == "cuda" else []
        if not places or places != self._places:
            self._places, self._repeats, self._graph = places, 0, None
        elif self._repeats == REHEARSALS and not self._has_recorded:
            self._graph, self._has_recorded = torch.cuda.CUDAGraph(), True
            with _capturing(self._graph, device):
                work(*lists)
        self._repeats += 1
        if self._graph:
            self._graph.replay()
        else:
            work(*lists)


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, device: torch.device) -> Iterator[None]:
    # Loaders pin memory meanwhile, which the default mode would forbid.
    capture = torch.cuda.graph(graph, stream=torch.cuda.Stream(device), capture_error_mode="thread_local")
    with torch.cuda.device(device), capture:
        yield
