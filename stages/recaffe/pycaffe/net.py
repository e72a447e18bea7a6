"""`caffe.Net`."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from recaffe.errors import ConfigError, NetError, shape_text, suggestion
from recaffe.formats.files import PathLike, output_file
from recaffe.layers.array_data import MemoryData
from recaffe.layers.layer import Context, Shape
from recaffe.net.definition import known_types
from recaffe.net.hardware import computing_in
from recaffe.net.loading import load_weights
from recaffe.pycaffe import settings
from recaffe.pycaffe.blobs import NetBlob, ParamBlob
from recaffe.pycaffe.python_layer import Layer, PythonLayer
from recaffe.pycaffe.replay.live import LiveNetwork
from recaffe.tools.nets import copy_weights, definition_and_state

Arrays = dict[str, np.ndarray]


class BuiltInLayer(NamedTuple):
    type: str
    blobs: list[ParamBlob]


class Net:
    """`Net(prototxt, phase, level=0, stages=None, weights=None)`, or the older `Net(prototxt, weights, phase)`.

    As in Caffe, the arrays that it hands out are views, which later passes overwrite. With `until`, the net ends at
    that blob, and the rest of the prototxt may hold layers that recaffe lacks.
    """

    def __init__(self, network_file: PathLike, *arguments: Any, **options: Any) -> None:
        is_older_order = bool(arguments) and not isinstance(arguments[0], int | np.integer)
        names = ("weights", "phase") if is_older_order else ("phase", "level", "stages", "weights")
        self._open(network_file, **dict(zip(names, arguments, strict=False)), **options)

    def _open(
        self,
        path: PathLike,
        phase: int | None = None,
        level: int = 0,
        stages: Sequence[str] | None = None,
        weights: PathLike | None = None,
        until: str | None = None,
    ) -> None:
        if phase is None:
            raise ConfigError("A net needs its phase. Write Net(prototxt, caffe.TEST, weights=caffemodel).")
        context = Context(settings.next_seed(), settings.device(), source=path)
        self._attach(
            LiveNetwork(*definition_and_state(path, phase, level, stages or (), [until] if until else ()), context)
        )
        self.network.delegates = True
        if weights is not None:
            self.copy_from(weights)

    @classmethod
    def around(cls, network: LiveNetwork) -> "Net":
        net = cls.__new__(cls)
        net._attach(network)
        return net

    def _attach(self, network: LiveNetwork) -> None:
        self.network = network
        """The engine's net. Call its `before_change` before changing its weights."""
        self._precision = settings.precision()
        self._layer_names = [layer.name for layer in network.layers]
        self._blob_names = list(network.values)
        self.blobs = OrderedDict((name, NetBlob(network, name)) for name in network.values)
        self.inputs, self.outputs = list(network.inputs), list(network.outputs)

    @cached_property
    def params(self) -> OrderedDict[str, list[ParamBlob]]:
        return OrderedDict(
            (layer.name, [ParamBlob(self.network, layer, index) for index in range(len(layer.blobs))])
            for layer in self.network.layers
            if layer.blobs
        )

    @cached_property
    def layers(self) -> list[Layer | BuiltInLayer]:
        """A Python layer is the user's own object."""
        return [
            layer.instance
            if isinstance(layer, PythonLayer)
            else BuiltInLayer(layer.spec.written_type or layer.spec.type, self.params.get(layer.name, []))
            for layer in self.network.layers
        ]

    @cached_property
    def layer_dict(self) -> OrderedDict[str, Layer | BuiltInLayer]:
        return OrderedDict(zip(self._layer_names, self.layers, strict=True))

    @cached_property
    def top_names(self) -> OrderedDict[str, list[str]]:
        layers = self.network.layers
        return OrderedDict((layer.name, [top for top in layer.spec.top if top in self.blobs]) for layer in layers)

    @cached_property
    def bottom_names(self) -> OrderedDict[str, list[str]]:
        return OrderedDict((layer.name, list(layer.spec.bottom)) for layer in self.network.layers)

    def _bottom_ids(self, layer: int) -> list[int]:
        return list(map(self._blob_names.index, self.network.layers[layer].spec.bottom))

    def _top_ids(self, layer: int) -> list[int]:
        return [self._blob_names.index(top) for top in self.network.layers[layer].spec.top if top in self.blobs]

    @cached_property
    def blob_loss_weights(self) -> OrderedDict[str, float]:
        weights = self.network.loss_weights
        return OrderedDict((name, weights.get(value, 0.0)) for name, value in self.network.values.items())

    def forward(
        self, blobs: Iterable[str] | None = None, start: str | None = None, end: str | None = None, **inputs: Any
    ) -> Arrays:
        """Returns the outputs, or with `end` that layer's tops, and `blobs`. Both `start` and `end` are run."""
        names = [*(self.outputs if end is None else self._around(end, self.top_names)), *self._known(blobs)]
        if inputs:
            self._fill("data", "inputs", self.inputs, inputs)
        settings.notice_late_gpu(self.network.context.device)
        nodes = self.network.graph.nodes[self._span(start, end)]
        if len(nodes) < len(self._layer_names):
            self.network.run_part(nodes)
        else:
            with torch.no_grad(), computing_in(self._precision, self.network.context.device):
                self.network.run(kept=frozenset(map(self.network.value, names)))
        return {name: self.blobs[name].data for name in names}

    def backward(
        self, diffs: Iterable[str] | None = None, start: str | None = None, end: str | None = None, **top_diffs: Any
    ) -> Arrays:
        """Returns the diffs of the inputs, or with `end` of that layer's bottoms, and of `diffs`."""
        names = [*(self.inputs if end is None else self._around(end, self.bottom_names)), *self._known(diffs)]
        if top_diffs:
            self._fill("diff", "outputs", self.outputs, top_diffs)
        self.network.backward(self.network.graph.nodes[self._span(end, start)])
        return {name: self.blobs[name].diff for name in names}

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: np.ndarray) -> Arrays:
        """Runs any number of samples, batch by batch."""
        blobs = list(blobs or ())
        return _joined([_copies(self.forward(blobs, **batch)) for batch in self._batch(inputs)], inputs)

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **arrays: np.ndarray
    ) -> tuple[Arrays, Arrays]:
        """`arrays` holds the inputs, and may hold the outputs' diffs."""
        blobs, diffs = list(blobs or ()), list(diffs or ())
        outputs, gradients = [], []
        for batch in self._batch(arrays):
            inputs: dict[str, Any] = {name: batch.pop(name) for name in self.inputs if name in batch}
            outputs.append(_copies(self.forward(blobs, **inputs)))
            gradients.append(_copies(self.backward(diffs, **batch)))
        return _joined(outputs, arrays), _joined(gradients, arrays)

    def reshape(self) -> None:
        self.network.memory.reshape()

    def clear_param_diffs(self) -> None:
        self.network.catch_up()
        for buffer in self.network.diffs.weights.values():
            buffer.tensor.zero_()

    def copy_from(self, path: PathLike) -> None:
        self.network.before_change()
        copy_weights(self.network, [path])
        for name, blobs in vars(self).get("params", {}).items():  # A fork's layer may have taken the file's layout.
            [layer] = (layer for layer in self.network.layers if layer.name == name and layer.blobs)
            del blobs[len(layer.blobs) :]

    load_hdf5 = copy_from

    def save(self, path: PathLike) -> None:
        self.network.save(path)

    def save_hdf5(self, path: PathLike) -> None:
        with output_file(path) as partial:
            self.network.save(f"{partial}.h5")
            partial.with_name(f"{partial.name}.h5").replace(partial)

    def share_with(self, other: "Net") -> None:
        """From now on, the layers of the same names in both nets have the same weights, which begin as the other's."""
        if not self.network.is_trained:
            self.network.borrow_from(other.network)
        elif other.network.is_trained and other is not self:
            raise NetError("The train nets of two solvers cannot share weights. Copy the values after each step.")
        else:
            # The solver's history belongs to this net's blobs, so those stay.
            self.network.before_change()
            load_weights(self.network, "The other net", other.network.weights())
            other.network.borrow_from(self.network)

    def set_input_arrays(self, data: np.ndarray, labels: np.ndarray) -> None:
        layers = [layer for layer in self.network.layers if isinstance(layer, MemoryData)]
        if not layers:
            raise NetError("set_input_arrays needs a MemoryData layer. Add one, or write to net.blobs[name].data.")
        layers[0].set_arrays(data, labels)

    def _span(self, first: str | None, last: str | None) -> slice:
        return slice(0 if first is None else self._position(first), None if last is None else self._position(last) + 1)

    def _position(self, layer: str) -> int:
        if layer not in self._layer_names:
            raise NetError(f'The net has no layer "{layer}". {suggestion(layer, self._layer_names)}')
        return self._layer_names.index(layer)

    def _around(self, layer: str, neighbours: Mapping[str, list[str]]) -> list[str]:
        """Later Caffe returns the layer's tops or bottoms, and Caffe 1.0 the blob that has the layer's name."""
        self._position(layer)
        return [*neighbours[layer], *([layer] if layer in self.blobs else [])]

    def _known(self, names: Iterable[str] | None) -> list[str]:
        return [self.network.value(name).blob for name in ([names] if isinstance(names, str) else names or ())]

    def _fill(self, field: str, kind: str, names: list[str], arrays: Mapping[str, Any]) -> None:
        if arrays.keys() != set(names):
            raise NetError(f"The net's {kind} are {names}, but {list(arrays)} were given. Give all of them, or none.")
        for name, array in arrays.items():
            target, shape = getattr(self.blobs[name], field), np.shape(array)
            if not _fits(shape, target.shape):
                raise NetError(
                    f'"{name}" is {shape_text(target.shape)}, but the array for it is {shape_text(shape)}. '
                    f'Change the array, or call net.blobs["{name}"].reshape(*array.shape) first.'
                )
            target[...] = array

    def _batch(self, arrays: Mapping[str, np.ndarray]) -> Iterator[dict[str, Any]]:
        """The last batch is padded with zeros."""
        counts = set(map(len, arrays.values()))
        if len(counts) != 1 or counts == {0}:
            raise NetError(
                f"The arrays have {sorted(counts)} samples. Give the same number, at least 1, for each input."
            )
        size = self.blobs[self._blob_names[0]].num
        for first in range(0, counts.pop(), size):
            yield {name: _padded(np.asarray(array[first : first + size]), size) for name, array in arrays.items()}


def layer_type_list() -> list[str]:
    return sorted(known_types())


def _fits(shape: Shape, target: Shape) -> bool:
    """As in pycaffe, the batch sizes must be equal, and the other axes may broadcast."""
    broadcasts = all(size in (1, wanted) for size, wanted in zip(shape[::-1], target[::-1], strict=False))
    return broadcasts and len(shape) <= len(target) and shape[:1] == target[:1]


def _padded(samples: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([samples, np.zeros((count - len(samples), *samples.shape[1:]), samples.dtype)])


def _copies(arrays: Arrays) -> Arrays:
    return {name: np.array(array, ndmin=1) for name, array in arrays.items()}


def _joined(batches: list[Arrays], inputs: Mapping[str, np.ndarray]) -> Arrays:
    count = len(next(iter(inputs.values())))
    for name, first in batches[0].items():
        if any(batch[name].shape[1:] != first.shape[1:] for batch in batches):
            raise NetError(
                f'"{name}" has another shape in each batch, so they cannot be joined. Call forward for each.'
            )
    return {name: np.concatenate([batch[name] for batch in batches])[:count] for name in batches[0]}
