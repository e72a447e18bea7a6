"""Layers that step through a sequence."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.layers.layer import BlobSpec, Layer, Shape, Tops
from recaffe.layers.registry import register

State = tuple[Tensor, ...]


class Recurrent(Layer):
    """Bottoms: x (T×N×…), cont (T×N; 0 starts a sequence), and perhaps a static input (N×…) for every step.

    The state carries over to the next pass; with `expose_hidden` it is further bottoms and tops (1×N×H) instead.
    As in Caffe, no gradient passes through it either way.
    """

    stateful = True
    gates: ClassVar[int]
    state_parts: ClassVar[int]

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        param, self.size = self.param, self.param.num_output
        self.exposed = self.state_parts if param.expose_hidden else 0
        if len(bottoms) - self.exposed not in (2, 3) or len(self.spec.top) != 1 + self.exposed:
            raise NetError(f"needs {2 + self.exposed} or {3 + self.exposed} bottom and {1 + self.exposed} top blobs.")
        if not self.size:
            raise NetError("needs a num_output of 1 or more.")
        self.state: State = ()
        self.widths = self.widths_of(bottoms)
        rows = self.gates * self.size
        first, *others = (BlobSpec((rows, width), param.weight_filler) for width in (*self.widths, self.size))
        return [first, BlobSpec((rows,), param.bias_filler), *others]

    def widths_of(self, bottoms: tuple[Shape, ...]) -> list[int]:
        x, _, *static = bottoms[: len(bottoms) - self.exposed]
        return [math.prod(x[2:]), *(math.prod(shape[1:]) for shape in static)]

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        x, cont, *static = bottoms[: len(bottoms) - self.exposed]
        state = [(1, *x[1:2], self.size)] * self.exposed
        agree = len(x) > 1 and cont == x[:2] and all(shape[:1] == x[1:2] for shape in static)
        if not agree or self.widths_of(bottoms) != self.widths or list(bottoms[2 + len(static) :]) != state:
            raise NetError(
                f"has bottoms of {', '.join(map(shape_text, bottoms))}. Give it TxNx{self.widths[0]} inputs, "
                f"TxN markers, then any static input of N samples, then any state of 1xNx{self.size}."
            )
        return [(*x[:2], self.size), *state]

    def forward(self, x: Tensor, cont: Tensor, *others: Tensor) -> Tops:
        steps, streams = cont.shape
        driven = F.linear(x.reshape(steps, streams, -1), self.blobs[0], self.blobs[1])
        if len(self.widths) == 2:
            driven = driven + F.linear(others[0].reshape(streams, -1), self.blobs[2])
        if self.exposed:
            state = tuple(part[0].detach() for part in others[-self.exposed :])
        elif self.state and len(self.state[0]) == streams:
            state = self.state
        else:
            state = (x.new_zeros(streams, self.size),) * self.state_parts
        hidden = []
        for inputs, goes_on in zip(driven, cont.detach()[..., None], strict=True):
            state = self.advance(
                inputs + F.linear(goes_on * state[0], self.blobs[len(self.widths) + 1]), state, goes_on
            )
            hidden.append(state[0])
        self.state = tuple(part.detach() for part in state)
        return self.output(torch.stack(hidden)), *(part[None] for part in self.state[: self.exposed])

    def advance(self, gates: Tensor, state: State, cont: Tensor) -> State:
        """The next state, with h first."""
        raise NotImplementedError

    def output(self, hidden: Tensor) -> Tensor:
        return hidden


@register("RNN", bottoms=range(2, 5), tops=range(1, 3), options="recurrent_param")
class RNN(Recurrent):
    """h = tanh(Wx·x + b + Wh·h), and the top is tanh(Wo·h + bo). Blobs: Wx, b, [Wstatic], Wh, Wo, bo."""

    gates, state_parts = 1, 1

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        hidden, param = super().setup(*bottoms), self.param
        return [*hidden, BlobSpec((self.size,) * 2, param.weight_filler), BlobSpec((self.size,), param.bias_filler)]

    def advance(self, gates: Tensor, state: State, cont: Tensor) -> State:
        return (torch.tanh(gates),)

    def output(self, hidden: Tensor) -> Tensor:
        return torch.tanh(F.linear(hidden, self.blobs[-2], self.blobs[-1]))


@register("LSTM", bottoms=range(2, 6), tops=range(1, 4), options="recurrent_param")
class LSTM(Recurrent):
    """LSTMUnit on Wx·x + b + Wh·h. Blobs: Wx, b, [Wstatic], Wh. The state is h and c."""

    gates, state_parts = 4, 2

    def advance(self, gates: Tensor, state: State, cont: Tensor) -> State:
        return _lstm_step(state[1], gates, cont)[::-1]


@register("LSTMUnit", bottoms=3, tops=2)
class LSTMUnit(Layer):
    """c = cont·σ(f)·c + σ(i)·tanh(g), and h = σ(o)·tanh(c). The gates come as i, f, o, g; torch has i, f, g, o."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        cell, gates, cont = bottoms
        if len(cell) != 3 or cell[0] != 1 or gates != (*cell[:2], 4 * cell[2]) or cont != cell[:2]:
            raise NetError(f"has bottoms of {', '.join(map(shape_text, bottoms))}. Make them 1xNxH, 1xNx4H and 1xN.")
        return [cell, cell]

    def forward(self, cell: Tensor, gates: Tensor, cont: Tensor) -> Tops:
        return _lstm_step(cell, gates, cont.detach()[..., None])


def _lstm_step(cell: Tensor, gates: Tensor, cont: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, show, candidate = gates.chunk(4, -1)
    cell = cont * keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return cell, show.sigmoid() * cell.tanh()
