"""Layers that make their tops without a bottom or a file."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.layers.fillers import fill
from recaffe.layers.layer import BlobSpec, Layer, Shape, Tops
from recaffe.layers.registry import at_least, register


@register("Input", bottoms=0, tops=at_least(1))
class Input(Layer):
    """Blobs that the caller gives. One that is not given holds zeros."""

    is_input = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [tuple(shape.dim) for shape in _per_top(self, "shape", self.param.shape or [schema.BlobShape()])]

    def forward(self) -> Tops:
        return tuple(torch.zeros(shape, device=self.context.device) for shape in self.shapes())


@register("Parameter", bottoms=0, tops=1)
class Parameter(Layer):
    """A learned blob, which starts at 0."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        return [BlobSpec(self.shapes()[0])]

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [tuple(self.param.shape.dim)]

    def forward(self) -> Tensor:
        return self.blobs[0].clone()  # An update must not change a top that has been made.


@register("DummyData", bottoms=0, tops=at_least(1))
class DummyData(Layer):
    """Tops from fillers, drawn afresh at each step."""

    def setup(self, *bottoms: Shape) -> None:
        self.fillers = _per_top(self, "data_filler", self.param.data_filler or [schema.FillerParameter()])

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        legacy = {axis: getattr(self.param, axis) for axis in ("num", "channels", "height", "width")}
        if not any(legacy.values()):
            return [tuple(shape.dim) for shape in _per_top(self, "shape", self.param.shape)]
        if self.param.shape:
            raise NetError("has both a shape and num, channels, height or width. Keep the shape.")
        return list(zip(*(_per_top(self, axis, sizes) for axis, sizes in legacy.items()), strict=True))

    def forward(self) -> Tops:
        draws = self.draws()
        pairs = zip(self.shapes(), self.fillers, strict=True)
        return tuple(fill(shape, filler, draws).to(self.context.device) for shape, filler in pairs)


def _per_top[T](layer: Layer, setting: str, values: Sequence[T]) -> list[T]:
    tops = len(layer.spec.top)
    if len(values) not in (1, tops):
        raise NetError(f"has {len(values)} values of {setting} for {tops} tops. Give one, or one for each.")
    return list(values) * tops if len(values) == 1 else list(values)
