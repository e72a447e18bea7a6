"""The band that a wide pad puts around an image, such as FCN's `pad: 100`.

Far enough from both the image and the map's edge, neighbouring rows are equal, and so are neighbouring columns. Each
layer wears that run down from both ends, so the early layers need only a short one, which is lengthened as it goes.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from recaffe.layers.activations import ReLU
from recaffe.layers.convolution import Convolution
from recaffe.layers.geometry import Window
from recaffe.layers.layer import Shape
from recaffe.layers.pooling import STOCHASTIC, Pooling
from recaffe.net.graph import Graph, Node
from recaffe.net.rewrites.fused import extended
from recaffe.net.rewrites.layout import is_planar


class Runs(NamedTuple):
    """The two runs of equal rows in one map, for an image of any size. Columns have the same."""

    first: int
    """The index of the upper run's first row."""
    last: int
    """The index of the lower run's last row, counted from the end: −1 is the map's last."""
    spare: int
    """How many rows each run can lose."""
    stride: int


def thin_bands(graph: Graph) -> Graph:
    """Pads by less, and after each pool repeats the rows and columns that come to be needed. Equal up to rounding."""
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        layer = node.layer
        if type(layer) is Convolution and _slides_evenly(layer) and layer.window.pad[0] > 4 * layer.window.extent[0]:
            chain = [node]
            while chain != (longer := extended(graph, chain, _slides_evenly)):
                chain = longer
            if replacements.keys().isdisjoint(chain):
                replacements |= _thinned(chain)
    return graph.replacing(replacements)


def _slides_evenly(layer: object) -> bool:
    """Whether it does the same at each place, and alike for rows and columns."""
    if type(layer) is Pooling:
        if layer.window is None or layer.param.pool == STOCHASTIC or len(layer.spec.top) > 1:
            return False
    elif not (type(layer) is Convolution and is_planar(layer)):
        return isinstance(layer, ReLU)
    window = cast(Window, layer.window)
    return all(rows == columns for rows, columns in (window.extent, window.stride, window.pad))


def _thinned(chain: list[Node]) -> dict[Node, list[Node]]:
    pools = [index for index, node in enumerate(chain) if isinstance(node.layer, Pooling)]
    stops = [(index, runs) for index in pools if (runs := _runs_after(chain[: index + 1])).spare > 0]
    if not stops:
        return {}
    first = copy.copy(cast(Convolution, chain[0].layer))
    pad = first.window.pad[0] - stops[0][1].spare * stops[0][1].stride
    first.window = replace(first.window, pad=(pad, pad))
    replacements = {chain[0]: [replace(chain[0], layer=first)]}
    missing_later = [runs.spare * runs.stride for _, runs in stops[1:]]  # In the image's pixels.
    for (index, runs), missing in zip(stops, [*missing_later, 0], strict=True):
        pool = chain[index]
        thin = (pool.tops[0]._replace(blob=f"{pool.tops[0].blob} (thin)"),)
        widening = Widening(pool.layer.place, runs, runs.spare - missing // runs.stride)
        replacements[pool] = [replace(pool, tops=thin), Node(widening, thin, pool.tops)]
    return replacements


def _runs_after(chain: Sequence[Node]) -> Runs:
    """Where the lower run lies depends on the size modulo the stride, so this takes what all such sizes share."""
    layers = [node.layer for node in chain if isinstance(node.layer, Convolution | Pooling)]
    windows = [cast(Window, layer.window) for layer in layers]
    stride, pad = math.prod(window.stride[0] for window in windows), windows[0].pad[0]
    lower_runs = []
    for size in range(4096, 4096 + stride):
        shape: Shape = (1, cast(Convolution, layers[0]).inputs, size, size)
        upper, lower = range(-pad, 0), range(size, size + pad)
        for layer, window in zip(layers, windows, strict=True):
            shape, upper, lower = layer.shapes(shape)[0], _within(upper, window), _within(lower, window)
        lower_runs.append((lower.start - shape[2], lower.stop - shape[2]))
    start, stop = max(start for start, _ in lower_runs), min(stop for _, stop in lower_runs)
    return Runs(upper.start, stop - 1, min(len(upper), stop - start) - 1, stride)


def _within(run: range, window: Window) -> range:
    """The rows of the top whose windows lie wholly in the run."""
    extent, stride, pad = window.extent[0], window.stride[0], window.pad[0]
    return range(-(-(run.start + pad) // stride), (run.stop + pad - extent) // stride + 1)


@dataclass(frozen=True)
class Widening:
    """Lengthens each run by `count`."""

    place: str
    runs: Runs
    count: int

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(*bottoms[0][:2], *(size + 2 * self.count for size in bottoms[0][2:]))]

    def forward(self, *bottoms: Tensor) -> Tensor:
        x = bottoms[0].permute(0, 2, 3, 1)
        for axis in 1, 2:
            before, after = self.runs.first, -1 - self.runs.last
            parts = list(x.split([before, 1, x.shape[axis] - before - after - 2, 1, after], axis))
            repeated = [1 + self.count if index == axis else -1 for index in range(4)]
            parts[1], parts[3] = parts[1].expand(repeated), parts[3].expand(repeated)
            x = torch.cat(parts, axis)
        return x.permute(0, 3, 1, 2)
