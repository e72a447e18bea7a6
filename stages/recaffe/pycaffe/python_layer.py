"""The Python layer type: a user's class, which works on NumPy arrays. It is the one way for a net to import code."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recaffe.errors import NetError
from recaffe.formats.blobs import to_proto
from recaffe.layers import layer as engine
from recaffe.layers.blob import owner_of
from recaffe.layers.layer import BlobSpec, Shape
from recaffe.layers.registry import at_least, register
from recaffe.pycaffe.aliases import stand_in_for_caffe
from recaffe.pycaffe.buffers import Blob, Buffer, checked_shape


class LayerBlob(Blob):
    """A bottom, a top, or one of the layer's own blobs."""

    def __init__(self, shape: Shape = (0,)) -> None:
        self.values, self.gradient = Buffer(shape), Buffer()
        self.stored: Tensor | None = None
        """For a blob of the layer's own, the one that the net trains and saves."""

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def data(self) -> np.ndarray:
        return self.values.array() if self.stored is None else owner_of(self.stored).lend().reshape(self.shape)

    @property
    def diff(self) -> np.ndarray:
        self.gradient.reshape(self.shape)
        return self.gradient.array()

    def reshape(self, *sizes: int) -> None:
        shape = checked_shape(sizes)
        if self.stored is not None and shape != self.shape:
            raise NetError("changes the shape of one of its own blobs. Give those their shapes in setup.")
        self.values.reshape(shape)

    def diff_on(self, device: torch.device) -> Tensor:
        self.gradient.reshape(self.shape)
        return self.gradient.copy_on(device)


class LayerBlobs(list[LayerBlob]):
    def add_blob(self, *sizes: int) -> None:
        self.append(LayerBlob(checked_shape(sizes)))


class Layer:
    """`caffe.Layer`. A subclass finds `param_str`, `phase` and `blobs` on itself from `setup` on."""

    type = "Python"
    param_str: str
    phase: int
    blobs: LayerBlobs

    def __init__(self, param: object = None) -> None:
        pass

    def setup(self, bottom: Sequence[LayerBlob], top: Sequence[LayerBlob]) -> None:
        """Runs once."""

    def reshape(self, bottom: Sequence[LayerBlob], top: Sequence[LayerBlob]) -> None:
        """Runs after `setup`, and before each `forward`."""

    def forward(self, bottom: Sequence[LayerBlob], top: Sequence[LayerBlob]) -> None:
        """Writes each top's `data`."""

    def backward(self, top: Sequence[LayerBlob], propagate_down: Sequence[bool], bottom: Sequence[LayerBlob]) -> None:
        """Writes the `diff` of the bottoms that are asked for, and of the layer's own blobs."""


@register("Python", bottoms=at_least(0), tops=at_least(0))
class PythonLayer(engine.Layer):
    """Calls the user's methods when and as often as Caffe does, since they often draw samples or count."""

    stateful = runs_code = True

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        self.instance = _layer_class(self.param.module, self.param.layer)(self.spec)
        self.instance.param_str, self.instance.phase = self.param.param_str, self.spec.phase
        self.instance.blobs = self.own = LayerBlobs()
        self.bottom = [LayerBlob(shape) for shape in bottoms]
        in_place = dict(zip(self.spec.bottom, self.bottom, strict=True))
        self.top = [in_place.get(name) or LayerBlob() for name in self.spec.top]
        self.instance.setup(self.bottom, self.top)
        self.instance.reshape(self.bottom, self.top)
        self._bottom_shapes = bottoms
        if not self.spec.blobs:
            self.spec.blobs.extend(to_proto(blob.data) for blob in self.own)
        return [BlobSpec(blob.shape) for blob in self.own]

    def hold(self, blobs: list[Tensor]) -> None:
        super().hold(blobs)
        for own, stored in zip(self.own, blobs, strict=True):
            if own.stored is None and own.values.is_held and stored.is_cpu:
                own.values.assign(stored)
                stored.data = own.values.tensor  # An array that `setup` has kept goes on showing the weights.
            own.stored = stored

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if bottoms != self._bottom_shapes:
            for blob, shape in zip(self.bottom, bottoms, strict=True):
                blob.values.reshape(shape)
            self.instance.reshape(self.bottom, self.top)
            self._bottom_shapes = bottoms
        return [blob.shape for blob in self.top]

    def forward(self, *bottoms: Tensor) -> tuple[Tensor, ...]:
        return _Call.apply(self, *bottoms, *self.blobs)

    def call_forward(self, bottoms: Sequence[Tensor]) -> tuple[Tensor, ...]:
        for blob, x in zip(self.bottom, bottoms, strict=True):
            blob.values.assign(x)
        self.instance.reshape(self.bottom, self.top)
        self.instance.forward(self.bottom, self.top)
        return tuple(blob.values.copy_on(self.context.device) for blob in self.top)

    def call_backward(self, top_diffs: Sequence[Tensor], propagate_down: Sequence[bool]) -> list[Tensor | None]:
        for blob, diff in zip(self.top, top_diffs, strict=True):
            blob.gradient.assign(diff)
        for blob in self.own:
            blob.diff[...] = 0
        self.instance.backward(self.top, list(propagate_down), self.bottom)
        return self.last_gradients(propagate_down)

    def last_gradients(self, propagate_down: Sequence[bool]) -> list[Tensor | None]:
        """Of the bottoms, then of the layer's own blobs."""
        wanted = zip([*self.bottom, *self.own], [*propagate_down, *[True] * len(self.own)], strict=True)
        return [blob.diff_on(self.context.device) if is_wanted else None for blob, is_wanted in wanted]


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: PythonLayer, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.layer = layer
        return layer.call_forward(inputs[: len(layer.bottom)])

    @staticmethod
    def backward(ctx: Any, *top_diffs: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.layer.call_backward(top_diffs, ctx.needs_input_grad[1 : 1 + len(ctx.layer.bottom)])


def _layer_class(module_name: str, class_name: str) -> type[Layer]:
    if not module_name or module_name.startswith(".") or not class_name:
        raise NetError("needs a module and a layer in its python_param. Give both by their full names.")
    stand_in_for_caffe()
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # The module is there, and one of its own imports has failed.
        raise NetError(
            f'needs the module "{module_name}", which Python cannot find. Add its folder to PYTHONPATH.'
        ) from None
    found = getattr(module, class_name, None)
    if not (isinstance(found, type) and issubclass(found, Layer)):
        raise NetError(
            f'needs "{class_name}", but {module_name} has no subclass of caffe.Layer by that name. Check it.'
        )
    return found
