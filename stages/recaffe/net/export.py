"""Writing a net as ONNX. The plain graph is traced, so each layer's own formula is its translation."""

import copy
import importlib.util
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recaffe.errors import ConfigError, NetError
from recaffe.formats.files import PathLike, output_file
from recaffe.formats.weights import check_saveable
from recaffe.layers.layer import Shape, shape_text
from recaffe.net.definition import check_deployable
from recaffe.net.graph import Value
from recaffe.net.network import Network

TOLERANCE = 1e-4
"""Relative L2, between ONNX Runtime's outputs and ours."""
AXIS_NAMES = {0: "batch", 2: "height", 3: "width"}

Shapes = tuple[Shape, ...]
"""One for each input."""


@dataclass(frozen=True)
class Preprocessing:
    """What a segmentation model's one input goes through first."""

    mean: Sequence[float]
    size_multiple: int = 1


@dataclass(frozen=True)
class Exported:
    inputs: dict[str, list[int | str]]
    """Each input's sizes, with names for those that are free."""
    checked: list[Shapes]
    error: float
    """The largest that the check found."""


def export_onnx(
    net: Network, path: PathLike, preprocessing: Preprocessing | None = None, metadata: Mapping[str, str] | None = None
) -> Exported:
    """The file appears only if ONNX Runtime agrees with the net on it, at each of several sizes."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise ConfigError("Export needs ONNX. Install recaffe with its `onnx` extra.")
    check_saveable(path, sum(blob.numel() for blob in net.stored_blobs))
    model = _Traceable(net, preprocessing)
    free_axes, trials = model.free_axes_and_trials()
    with output_file(path) as partial:
        _write(model, trials[0], free_axes, metadata or {}, partial)
        return _check(model, trials, partial)


class _Traceable(nn.Module):
    """The net's layers without the shape checks, which would tie the trace to its sizes."""

    def __init__(self, net: Network, preprocessing: Preprocessing | None) -> None:
        super().__init__()
        check_deployable(net.definition, net.context.source)
        if not set(net.inputs) - set(net.outputs):
            raise NetError(f"{net.context.source} has no Input layer that it reads. Export a deploy net.")
        self.graph, self.preprocessing = net.graph, preprocessing
        self.inputs = {name: net.shapes[Value(name)] for name in net.inputs if name not in net.outputs}
        self.outputs = {name: net.value(name) for name in net.outputs if name not in net.inputs}
        self.steps = []
        for layer, node in zip(net.layers, net.graph.nodes, strict=True):
            if layer.spec.type != "Input":
                plain = copy.copy(layer)
                plain.blobs = [blob.detach().as_subclass(Tensor) for blob in layer.blobs]  # Tracing refuses a Blob.
                self.steps.append((plain.forward, node.bottoms, node.tops))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if not self.preprocessing:
            return self._through_layers(*inputs)
        x, multiple = inputs[0] - torch.tensor(self.preprocessing.mean).view(-1, 1, 1), self.preprocessing.size_multiple
        if multiple == 1:
            return self._through_layers(x)
        height, width = x.shape[2:]
        below, right = ((side + multiple - 1) // multiple * multiple - side for side in (height, width))
        return tuple(y[:, :, :height, :width] for y in self._through_layers(F.pad(x, (0, right, 0, below))))

    def _through_layers(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        values = dict(zip(map(Value, self.inputs), inputs, strict=True))
        for forward, bottoms, tops in self.steps:
            made = forward(*[values[bottom] for bottom in bottoms])
            values.update(zip(tops, (made,) if isinstance(made, Tensor) else made, strict=False))
        return tuple(values[value] for value in self.outputs.values())

    def free_axes_and_trials(self) -> tuple[list[int], list[Shapes]]:
        """The axes that may vary; and sizes to try: first a general one to trace, then the declared, and odd ones."""
        declared = tuple(self.inputs.values())
        if self.preprocessing:
            return [0, 2, 3], [((2, 3, 192, 256),), ((1, 3, 97, 131),), ((1, 3, 230, 165),), ((3, 3, 64, 40),)]

        def grown(batch: int, rows: int, columns: int) -> Shapes:
            return tuple(_grown(shape, batch, rows, columns) for shape in declared)

        batch = int(self._takes(grown(1, 0, 0)))
        if not (any(len(shape) == 4 for shape in declared) and self._takes(grown(0, 64, 128))):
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
        return tuple(torch.rand(shape, generator=generator) * (255 if self.preprocessing else 1) for shape in shapes)


def _grown(shape: Shape, batch: int, rows: int, columns: int) -> Shape:
    growth = {0: batch, 2: rows, 3: columns} if len(shape) == 4 else {0: batch}
    return tuple(size + growth.get(axis, 0) for axis, size in enumerate(shape))


def _write(model: _Traceable, shapes: Shapes, free_axes: list[int], metadata: Mapping[str, str], path: Path) -> None:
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
                output_names=list(model.outputs),
                dynamic_shapes=(dynamic,),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise NetError(f"The net has an operation with no form in ONNX: {cause}") from None
    first = program.model.graph.inputs[0].shape
    program.rename_axes({first[axis]: AXIS_NAMES[axis] for axis in dynamic[0] if not isinstance(first[axis], int)})
    program.model.metadata_props.update(metadata)
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    program.save(path, external_data=False)


def _check(model: _Traceable, trials: list[Shapes], path: Path) -> Exported:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    worst = 0.0
    with _blaming_runtime("load the exported net"):
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for shapes in trials:
        inputs, sizes = model.example(shapes), " and ".join(map(shape_text, shapes))
        with _blaming_runtime(f"run the exported net on {sizes}"):
            theirs = session.run(None, {name: x.numpy() for name, x in zip(model.inputs, inputs, strict=True)})
        with torch.no_grad():
            ours = model(*inputs)
        for name, found, expected in zip(model.outputs, theirs, ours, strict=True):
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


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1e-30))
