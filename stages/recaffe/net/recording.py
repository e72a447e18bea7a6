"""What a function of tensors did in one call, as a graph of torch's operations that another runtime can read."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.node import map_aggregate
from torch.utils.weak import WeakTensorKeyDictionary

from recaffe.layers.blob import without_dust
from recaffe.layers.internals import PUBLIC_FORMS, OperationWatcher

_FOLLOWS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def recorded(function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> fx.GraphModule:
    """It holds for inputs of these shapes. All that does not depend on them has become a constant.

    Torch's own tracers take seconds to import, and milliseconds for each operation.
    """
    recorder = _Recorder()
    inputs = [x.clone(memory_format=torch.contiguous_format) for x in inputs]
    for index, x in enumerate(inputs):
        recorder.bind(x, recorder.graph.placeholder(f"input{index}"))
    with recorder:
        outputs = function(*inputs)
    recorder.graph.output(tuple(map(recorder.node_of, outputs)))
    return fx.GraphModule(recorder.constants, recorder.graph)


class _Recorder(OperationWatcher):
    def __init__(self) -> None:
        super().__init__()
        self.graph, self.constants = fx.Graph(), nn.Module()
        self._varying = WeakTensorKeyDictionary()

    def bind(self, x: Tensor, node: fx.Node) -> None:
        node.meta["val"] = torch.empty(x.shape, dtype=x.dtype, device="meta")
        self._varying[x] = node

    def node_of(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if x in self._varying:
            return self._varying[x]
        name = f"constant{len(self.graph.nodes)}"
        self.constants.register_buffer(name, (without_dust(x) if x.is_floating_point() else x.clone()).contiguous())
        return self.graph.get_attr(name)

    def __torch_dispatch__(self, operation: Any, types: Any, given: tuple = (), named: dict | None = None) -> Any:
        named, leaves = named or {}, list[Any]()
        map_aggregate((given, named), leaves.append)
        if not any(isinstance(leaf, Tensor) and leaf in self._varying for leaf in leaves):
            return operation(*given, **named)
        if not _FOLLOWS_VALUES.isdisjoint(operation.tags):
            raise NotImplementedError(f"What follows {operation} depends on the values.")
        node = self.graph.call_function(
            PUBLIC_FORMS.get(operation, operation), *map_aggregate((given, named), self.node_of)
        )
        result = operation(*given, **named)
        if isinstance(result, Tensor):
            self.bind(result, node)
        else:
            for index, part in enumerate(result):
                self.bind(part, self.graph.call_function(operator.getitem, (node, index)))
        return result
