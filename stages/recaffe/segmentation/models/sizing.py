"""Making a user's net give scores of its input's size, whatever sizes its prototxt was written for."""

import math
from collections.abc import Iterator
from functools import cache

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.layers.forks.crops import placed
from recaffe.layers.forks.resampling import Interp
from recaffe.layers.layer import Layer, Shape
from recaffe.layers.pooling import AVE, Pooling
from recaffe.net.graph import Node
from recaffe.net.network import Network, outline
from recaffe.segmentation.models.probing import LARGEST_MULTIPLE, score_shape

MOST_BINS = 8
"""Along a side. A pooling with no more, whose top is enlarged again, is a level of PSPNet's pyramid."""
ROOMY_SIDE = 1024
"""Larger than the border that any net loses."""


def has_fixed_sizes(net: schema.NetParameter) -> bool:
    return any(layer.interp_param.HasField("height") for layer in net.layer)


def free_unpooling(net: schema.NetParameter) -> None:
    """Each gives a multiple of its bottom's size. Images are padded until that undoes the pooling."""
    for layer in net.layer:
        for field in "upsample_h", "upsample_w", "pad_out_h", "pad_out_w":
            if layer.HasField("upsample_param"):
                layer.upsample_param.ClearField(field)
        for field in "unpool_size", "unpool_h", "unpool_w":
            if layer.HasField("unpooling_param"):
                layer.unpooling_param.ClearField(field)


def free_interpolation(net: schema.NetParameter, path: PathLike) -> None:
    """The net's input has the size that it was written for. A fixed Interp now follows a blob that has its size."""
    built, specs = outline(net, path), {layer.name: layer for layer in net.layer}
    nodes = [(node, layer) for node, layer in zip(built.graph.nodes, built.layers, strict=True) if layer.name in specs]
    by_size: dict[Shape, str] = {}
    for node, layer in nodes:
        size, spec = built.shapes[node.tops[0]][2:], specs[layer.name]
        if not (isinstance(layer, Interp) and layer.is_fixed):
            by_size[size] = spec.top[0]
            continue
        if size not in by_size:
            raise NetError(f"{layer.place} has a size that no blob before it has. Give it a zoom_factor instead.")
        spec.ClearField("interp_param")
        spec.bottom[1:] = [by_size[size]]
        for source, pooling in _sources(built, node):
            rows, columns = built.shapes[source.tops[0]][2:]
            if isinstance(pooling, Pooling) and pooling.param.pool == AVE and max(rows, columns) <= MOST_BINS:
                _pool_into_bins(specs[pooling.name], rows, columns)
                break


def _sources(net: Network, node: Node) -> Iterator[tuple[Node, Layer]]:
    """Back through the layers that have one bottom."""
    layers = dict(zip(net.graph.nodes, net.layers, strict=True))
    while len((node := net.graph.makers[node.bottoms[0]]).bottoms) == 1:
        yield node, layers[node]


def _pool_into_bins(spec: schema.LayerParameter, rows: int, columns: int) -> None:
    spec.ClearField("pooling_param")
    spec.type, spec.bin_pooling_param.rows, spec.bin_pooling_param.columns = "BinPooling", rows, columns


def padding_and_zoom(net: schema.NetParameter, path: PathLike) -> tuple[int, int, int]:
    """Pixels to add before and after the image, and the zoom with which the scores then cover it from its first pixel.

    Many nets take only some sizes, such as 8k + 1.
    """
    built = outline(net, path)

    @cache
    def scores(side: int) -> int:
        try:
            return score_shape(built, side)[-1]
        except NetError:
            return 0

    sides = range(ROOMY_SIDE, ROOMY_SIDE + LARGEST_MULTIPLE)
    first = next(filter(scores, sides), 0)
    growth = scores(first + LARGEST_MULTIPLE) - scores(first) if first else 0
    if growth <= 0 or LARGEST_MULTIPLE % growth:
        raise NetError(f"{path} gives no scores that grow with the image. Remove the sizes that it fixes.")
    zoom, period = LARGEST_MULTIPLE // growth, 1
    while period <= LARGEST_MULTIPLE:
        fits = []
        for start in range(period):
            lost = {side - (scores(side) - 1) * zoom - 1 if scores(side) else -1 for side in sides[start::period]}
            if len(lost) == 1 and (border := lost.pop()) >= 0:
                fits.append((border, start))
        if fits:
            border, start = min(fits)
            before = _first_score(net, otherwise=border // 2)
            least = max(border, before)
            return before, least + (start - least) % period - before, zoom
        period *= 2
    raise NetError(f"{path} gives scores that reach beyond the image. Crop them to it.")


def _first_score(net: schema.NetParameter, otherwise: int) -> int:
    """The column of the image on which it is centred, if the layers' geometry tells."""
    *_, (_, _, (origin, (_, across))) = placed(net)
    return max(math.floor(across.offset), 0) if origin == 0 else otherwise
