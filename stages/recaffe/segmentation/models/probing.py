"""What the shapes of a net from `data` to `score` say about it."""

import math

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.layers import forks
from recaffe.layers.layer import Shape
from recaffe.layers.registry import traits
from recaffe.net.network import Network, outline

SIDE = 512
LARGEST_MULTIPLE = 128


def score_shape(net: Network, side: int = SIDE) -> Shape:
    data = net.value("data")
    shape = net.graph.shapes({data: (1, net.shapes[data][1], side, side)})[net.value("score")]
    if len(shape) != 4:
        raise NetError(f"{net.context.source} ends in {shape_text(shape)}, not in a map of scores for each class.")
    return shape


def heads(definition: schema.NetParameter, source: PathLike | None = None) -> list[schema.LayerParameter]:
    """The layers whose channels are the classes: from `score` back to those that first compute scores."""
    channels = {value.blob: shape[1:2] for value, shape in outline(definition, source).shapes.items()}
    found, scores = [], {"score"}
    for layer in reversed(definition.layer):
        if not scores.isdisjoint(layer.top):
            found.append(layer)
            scores -= set(layer.top)
            passed_on = [] if traits(layer).makes_channels else layer.bottom[traits(layer).value_bottoms]
            scores |= {bottom for bottom in passed_on if channels[bottom] == channels["score"]}
    return found


def size_multiple(net: Network) -> int:
    """What the layers declare, or else the least power of two whose multiples all give scores of the input's size."""
    if (declared := math.lcm(*(layer.size_multiple for layer in net.layers))) > 1:
        return declared

    def keeps_size(side: int) -> bool:
        try:
            return score_shape(net, side)[2:] == (side, side)
        except NetError:
            return False

    multiple = 1
    while misfit := next(
        (side for side in range(SIDE, SIDE + LARGEST_MULTIPLE + 1, multiple) if not keeps_size(side)), 0
    ):
        multiple *= 2
        if multiple > LARGEST_MULTIPLE:
            raise NetError(
                f"{net.context.source} gives scores of {shape_text(score_shape(net, misfit))} for an image of "
                f"{misfit}x{misfit}. Pad its convolutions, or crop its scores to the image."
            )
    return multiple


def beyond_caffe(definition: schema.NetParameter) -> list[str]:
    """The types of its layers that stock Caffe lacks."""
    kinds = {layer.type: traits(layer) for layer in definition.layer}
    return sorted(name for name, kind in kinds.items() if kind.is_ours or kind.__module__.startswith(forks.__name__))
