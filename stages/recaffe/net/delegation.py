"""Handing a net that is run again and again to OpenVINO, which has no Python between its layers.

Each layer's own formula is recorded, so nothing here knows a layer. The counts that decide are of arithmetic and never
of time, so that the same calls give the same bytes.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import cast

import torch
from torch import Tensor

from recaffe.layers.blob import Derived
from recaffe.layers.layer import Layer, Shape
from recaffe.net import openvino_runtime
from recaffe.net.graph import Graph, Node
from recaffe.net.recording import recorded
from recaffe.net.rewrites import rewritten
from recaffe.net.rewrites.convolution import FusedConvolution
from recaffe.net.stretches import Stretch, in_stretches

PATIENCE = 1e11
"""The multiply-adds, at one shape and with the same weights, that make compiling worth its second or so."""
LEAST_PASSES = 16
"""Recording and checking take three passes, and each later one gains only a part of its time."""
LAYER_WORK = 3e6
"""Calling a layer takes as long as so many."""
WINOGRAD_SHARE = 0.5
"""With more of the arithmetic done that way, as in VGG, our own graph is the faster."""
KEPT_SHAPES, LARGEST_BLOB = 4, 2**23
"""Each program holds weights and blobs of its own."""
TOLERANCE = {False: 2e-5, True: 0.05}
"""Relative L2 between OpenVINO's tops and ours, by whether it computes in bfloat16."""


def delegated(graph: Graph) -> Graph:
    """For passes on the CPU without gradients. Equal up to rounding."""
    return in_stretches(graph, Delegated) if openvino_runtime.is_installed() else rewritten(graph)


def passes_before_handover(multiply_adds: int, layers: int) -> int:
    return max(math.ceil(PATIENCE / (multiply_adds + LAYER_WORK * layers)), LEAST_PASSES)


@dataclass
class _Account:
    """Of the passes at one shape."""

    passes_left: int | None
    """Before the handover. None once it is settled who runs them."""
    program: openvino_runtime.Program | None = None


class Delegated(Stretch):
    def __init__(self, nodes: Sequence[Node], within: Graph) -> None:
        super().__init__(nodes, within)
        self.own = rewritten(self.chain)
        self._accounts = Derived(partial(lru_cache(KEPT_SHAPES), self._new_account))

    def forward(self, *bottoms: Tensor) -> tuple[Tensor, ...]:
        account = self._accounts.of(self.blobs)(*[x.shape for x in bottoms])
        if account.passes_left == 0:
            account.passes_left = None
            account.program = self._checked_program(bottoms)
        elif account.passes_left:
            account.passes_left -= 1
        return (account.program and account.program(bottoms)) or self.through(self.own, *bottoms)

    def _new_account(self, *bottoms: Shape) -> _Account:
        shapes = self.chain.shapes(dict(zip(self.bottoms, map(tuple, bottoms), strict=True)))

        def multiply_adds(graph: Graph) -> int:
            return sum(
                cast(Layer, node.layer).multiply_adds(
                    *([shapes[value] for value in side] for side in (node.bottoms, node.tops))
                )
                for node in graph.nodes
            )

        fused = [node.layer for node in self.own.nodes if isinstance(node.layer, FusedConvolution)]
        by_winograd = [each for each in fused if each.choice(shapes[each.chain.nodes[0].bottoms[0]])[0] == "winograd"]
        work = multiply_adds(self.chain)
        is_ours_faster = sum(multiply_adds(each.chain) for each in by_winograd) > WINOGRAD_SHARE * work
        if is_ours_faster or not self.tops or max(map(math.prod, shapes.values())) > LARGEST_BLOB:
            return _Account(None)
        return _Account(passes_before_handover(work, len(self.members)))

    def _checked_program(self, bottoms: Sequence[Tensor]) -> openvino_runtime.Program | None:
        """The check is on other values than were recorded, and so finds any that a layer took out of torch's sight."""
        plain, in_bfloat16 = partial(self.through, self.chain), torch.is_autocast_enabled("cpu")
        draws, bottoms = torch.Generator().manual_seed(0), [x.float() for x in bottoms]
        others = [x + 0.1 * torch.rand(x.shape, generator=draws) for x in bottoms]
        with torch.autocast("cpu", enabled=False):
            try:
                program = openvino_runtime.Program(recorded(plain, bottoms), in_bfloat16)
            except NotImplementedError as error:
                logging.getLogger("recaffe").debug(f"OpenVINO cannot run the net: {error}")
                return None
            found = program(others) or ()
            pairs = zip(found, plain(*others), strict=False)
            return program if found and all(_is_close(*pair, TOLERANCE[in_bfloat16]) for pair in pairs) else None


def _is_close(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    is_alike = (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return is_alike and bool(torch.dist(found, expected) <= tolerance * expected.norm())
