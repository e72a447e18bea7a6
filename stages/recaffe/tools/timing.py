"""How long a net's layers take, in milliseconds."""

import time

import numpy as np
import torch
from torch import Tensor

from recaffe.layers.blob import owner_of
from recaffe.net.graph import Value
from recaffe.net.hardware import computing_in
from recaffe.net.network import Network
from recaffe.tools.gradients import backward_paths, gradients_of


class Timing:
    def __init__(self, net: Network, precision: torch.dtype) -> None:
        self._net, self._device, self._precision = net, net.context.device, precision
        self._paths = backward_paths(net)
        net.prepare()

    def layers(self) -> np.ndarray:
        """One pass of the plain graph: each layer's forward and backward time."""
        values: dict[Value, Tensor] = {}
        times = []
        for node, layer in zip(self._net.graph.nodes, self._net.layers, strict=True):
            wanted = self._paths.get(node, [False] * len(node.bottoms))
            bottoms = [
                values[bottom].detach().requires_grad_(w) for bottom, w in zip(node.bottoms, wanted, strict=True)
            ]
            start = self._now()
            with computing_in(self._precision, self._device):
                tops = node.run(*bottoms)
            forward = self._now() - start
            top_diffs = [torch.ones_like(top) for top in tops]
            start = self._now()
            gradients_of([*bottoms, *map(owner_of, layer.blobs)], tops, top_diffs)
            times.append((forward, self._now() - start))
            values.update((value, top.detach()) for value, top in zip(node.tops, tops, strict=False))
        self._net.context.step += 1
        return np.array(times).reshape(-1, 2)

    def rewritten(self, passes: int, learning: bool) -> float:
        """The mean time of a pass of the fast graph, after one to warm up."""
        self._run(learning)
        start = self._now()
        for _ in range(passes):
            self._run(learning)
        return (self._now() - start) / passes

    def _run(self, learning: bool) -> None:
        with torch.set_grad_enabled(learning), computing_in(self._precision, self._device):
            loss = self._net.loss(self._net.run())
        if loss.requires_grad:
            loss.backward()
            self._net.zero_grad()

    def _now(self) -> float:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        return 1000 * time.perf_counter()
