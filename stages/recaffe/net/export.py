"""Writing a net as ONNX. A plain graph is traced, so each layer's own formula is its translation."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from recaffe.data.inputs import InputDescription
from recaffe.errors import NetError, from_extra, shape_text
from recaffe.formats.files import PathLike, output_file
from recaffe.formats.weights import check_saveable
from recaffe.layers.blob import owner_of
from recaffe.layers.forks.suppression import onnx_translations
from recaffe.layers.layer import Layer, Shape
from recaffe.layers.pooling import Pooling
from recaffe.layers.preprocessing import Preprocessing
from recaffe.net.definition import check_deployable
from recaffe.net.functional import PureNet
from recaffe.net.graph import Graph, Value
from recaffe.net.network import Network
from recaffe.net.rewrites.convolution import with_folded_weights

TOLERANCE = 1e-4
"""Relative L2, between ONNX Runtime's outputs and ours."""
MOVED_MAXIMA = 0.01
"""The share of a pooling's mask that may differ. Of two values that differ by rounding, either can be the maximum."""
AXIS_NAMES = {0: "batch", 2: "height", 3: "width"}

Shapes = tuple[Shape, ...]
"""One for each input."""


@dataclass(frozen=True)
class Exported:
    inputs: dict[str, list[int | str]]
    """Each input's sizes, with names for those that are free."""
    checked: list[Shapes]
    error: float
    """The largest that the check found."""


def export_onnx(
    net: Network, path: PathLike, described: InputDescription | None = None, metadata: Mapping[str, str] | None = None
) -> Exported:
    """The file appears only if ONNX Runtime agrees with the net on it, at each of several sizes."""
    from_extra("onnxscript", "onnx")
    runtime = from_extra("onnxruntime", "onnx")
    check_saveable(path, sum(blob.numel() for blob in net.stored_blobs))
    model = _Deployed(net, described)
    free_axes, trials = model.free_axes_and_trials()
    with output_file(path) as partial:
        try:
            program = _traced(model, trials[0], free_axes, metadata or {})
        except NetError:
            if described or 2 not in free_axes:
                raise
            # Torch cannot always tell which sizes a net takes, as where two branches must round alike.
            free_axes, trials = model.free_axes_and_trials(keeps_size=True)
            program = _traced(model, trials[0], free_axes, metadata or {})
        program.save(partial, external_data=False)
        exported = _check(model, trials, partial, runtime)
        if model.masks:
            for _ in model.masks:
                program.model.graph.outputs.pop()
            program.save(partial, external_data=False)
        return exported


class _Deployed(nn.Module):
    """The net with its weights, and for a segmentation model with what its one input goes through first."""

    def __init__(self, net: Network, described: InputDescription | None) -> None:
        super().__init__()
        check_deployable(net.definition, net.context.source)
        self.pure = PureNet(net)
        if not self.pure.inputs:
            raise NetError(f"{net.context.source} has no Input layer that it reads. Export a deploy net.")
        self.graph, self.blobs, self.outputs = net.graph, self.pure.blobs(), list(self.pure.outputs)
        pools = (layer for layer in net.layers if isinstance(layer, Pooling))
        self.masks = [top for layer in pools for top in layer.spec.top[1:] if top not in self.outputs]
        """They follow the outputs, for the check alone."""
        self.pure.outputs += self.masks
        self.inputs = {name: net.shapes[Value(name)] for name in self.pure.inputs}
        self.preprocessing = described and Preprocessing(described, net.context.device)
        self.tops = list(map(net.value, self.pure.outputs))
        self.folded = _traceable(net, self.tops)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """What is exported."""

        def through_folded(given: Sequence[Tensor]) -> list[Tensor]:
            values = self.folded.run(dict(zip(map(Value, self.inputs), given, strict=True)))
            return [values[top] for top in self.tops]

        return self._preprocessed(through_folded, inputs)

    def run(self, inputs: Sequence[Tensor], forced: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        """What that is checked against."""
        return self._preprocessed(lambda given: self.pure(given, self.blobs, forced)[0], inputs)

    def _preprocessed(self, net: Callable[[Sequence[Tensor]], list[Tensor]], inputs: Sequence[Tensor]) -> list[Tensor]:
        if not (steps := self.preprocessing):
            return net(inputs)
        tops: list[Tensor] = []

        def scores_of(padded: Tensor) -> Tensor:
            tops.extend(net([padded]))
            return tops[0]

        [bands] = inputs
        scores = steps.enlarged(steps.through(scores_of, steps.shrunk(steps.centred(steps.channels(bands)))))
        if steps.description.downscale > 1:
            scores = scores[:, :, : bands.shape[2], : bands.shape[3]]
        return [scores, *tops[len(self.outputs) :]]

    def free_axes_and_trials(self, keeps_size: bool = False) -> tuple[list[int], list[Shapes]]:
        """The axes that may vary; and sizes to try: first a general one to trace, then the declared, and odd ones."""
        declared = tuple(self.inputs.values())
        if self.preprocessing:
            sizes = (2, 288, 320), (1, 97, 131), (1, 230, 165), (3, 64, 40)
            count, factor = len(self.preprocessing.description.ranges), self.preprocessing.description.downscale
            # With a downscale, the last square of each side has one pixel.
            return [0, 2, 3], [((batch, count, *((n - 1) * factor + 1 for n in size)),) for batch, *size in sizes]

        def grown(batch: int, rows: int, columns: int) -> Shapes:
            return tuple(_grown(shape, batch, rows, columns) for shape in declared)

        batch = int(self._takes(grown(1, 0, 0)))
        if keeps_size or not (any(len(shape) == 4 for shape in declared) and self._takes(grown(0, 64, 128))):
            return [0] * batch, list(dict.fromkeys([grown(batch, 0, 0), declared]))
        odd = [grown(0, rows, columns) for rows, columns in ((1, 3), (7, 2), (13, 22), (4, 8), (16, 48), (32, 96))]
        return [0] * batch + [2, 3], [grown(batch, 64, 128), declared, *list(filter(self._takes, odd))[:3]]

    def _takes(self, shapes: Shapes) -> bool:
        try:
            self.graph.shapes(dict(zip(map(Value, self.inputs), shapes, strict=True)))
        except NetError:
            return False
        return True

    def example(self, shapes: Shapes) -> tuple[Tensor, ...]:
        generator = torch.Generator().manual_seed(0)
        inputs = tuple(torch.rand(shape, generator=generator) for shape in shapes)
        if not self.preprocessing:
            return inputs
        low, high = torch.tensor(self.preprocessing.description.ranges).T[..., None, None]
        return (low + inputs[0] * (high - low),)


def _traceable(net: Network, tops: Sequence[Value]) -> Graph:
    """With few operations, since each takes the exporter tens of milliseconds."""
    computing = [node for layer, node in zip(net.layers, net.graph.nodes, strict=True) if not layer.is_input]
    graph = with_folded_weights(Graph(tuple(computing), frozenset(tops)))
    blobs = (owner_of(blob) for node in graph.nodes for blob in cast(Layer, node.layer).blobs)
    return graph.with_blobs({blob: blob.detach().as_subclass(Tensor) for blob in blobs})


def _grown(shape: Shape, batch: int, rows: int, columns: int) -> Shape:
    growth = {0: batch, 2: rows, 3: columns} if len(shape) == 4 else {0: batch}
    return tuple(size + growth.get(axis, 0) for axis, size in enumerate(shape))


def _traced(model: _Deployed, shapes: Shapes, free_axes: list[int], metadata: Mapping[str, str]) -> Any:
    dynamic = tuple(
        {axis: torch.export.Dim.AUTO for axis in free_axes if axis < len(shape) and (axis == 0 or len(shape) == 4)}
        for shape in shapes
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists the optional packages that are not installed.
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program: Any = torch.onnx.export(
                model.eval(),
                model.example(shapes),
                input_names=list(model.inputs),
                output_names=model.outputs + model.masks,
                dynamic_shapes=(dynamic,),
                custom_translation_table=onnx_translations(),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise NetError(f"The net has an operation with no form in ONNX: {cause}") from None
    first = program.model.graph.inputs[0].shape
    program.rename_axes({first[axis]: AXIS_NAMES[axis] for axis in dynamic[0] if not isinstance(first[axis], int)})
    program.model.metadata_props.update(metadata)
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    return program


def _check(model: _Deployed, trials: list[Shapes], path: Path, onnxruntime: Any) -> Exported:
    onnxruntime.set_default_logger_severity(4)
    worst = 0.0
    with _blaming_runtime("load the exported net"):
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for shapes in trials:
        inputs, sizes = model.example(shapes), " and ".join(map(shape_text, shapes))
        with _blaming_runtime(f"run the exported net on {sizes}"):
            theirs = session.run(None, {name: x.numpy() for name, x in zip(model.inputs, inputs, strict=True)})
        count = len(model.outputs)
        masks = dict(zip(model.masks, map(torch.from_numpy, theirs[count:]), strict=True))
        with torch.no_grad():
            ours = model.run(inputs)
            # Unpooling would make much of a maximum that has moved, so the outputs are compared under their masks.
            if masks and all(map(_mostly_equal, masks.values(), ours[count:])):
                ours = model.run(inputs, masks)
        for name, found, expected in zip(model.outputs, theirs, ours, strict=False):
            error = _relative_error(found, expected.numpy())
            if not error <= TOLERANCE:
                raise NetError(
                    f'In ONNX Runtime, "{name}" is off by {error:.2g} for an input of {sizes}, so nothing was written.'
                )
            worst = max(worst, error)
    return Exported({given.name: given.shape for given in session.get_inputs()}, trials, worst)


@contextmanager
def _blaming_runtime(task: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors have no narrower base.
        raise NetError(f"ONNX Runtime cannot {task}, so nothing was written: {error}") from None


def _mostly_equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool((a != b).float().mean() <= MOVED_MAXIMA)


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1e-30))
