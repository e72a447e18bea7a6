"""All that we use of torch's private parts. tests/layers/test_internals.py says when a release has changed one."""

from collections.abc import Callable
from operator import attrgetter

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from recaffe.errors import ConfigError
from recaffe.layers.geometry import Window

fused_sgd, fused_adam, fused_adamw = torch._fused_sgd_, torch._fused_adam_, torch._fused_adamw_
multiply_each, divide_each, add_each = torch._foreach_mul_, torch._foreach_div_, torch._foreach_add_
move_each = torch._foreach_lerp_
"""All four change a list of tensors in place, on a GPU with one kernel."""
cpu_has_bfloat16, cpu_has_amx = torch.cpu._is_avx512_bf16_supported, torch.cpu._is_amx_tile_supported
base_of = attrgetter("_base")
"""The tensor that a view shows."""
version_of = attrgetter("_version")
"""It goes up with each write in place."""
PUBLIC_FORMS = {torch.ops.aten._prelu_kernel.default: torch.ops.aten.prelu.default}
"""Of operations that other runtimes do not know by their inner names."""


def onednn_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")


def onednn_packed(weight: Tensor, window: Window, groups: int, bottom: tuple[int, ...]) -> Tensor:
    """A convolution's weights in oneDNN's own layout."""
    return torch.ops.mkldnn._reorder_convolution_weight(
        weight, window.pad, window.stride, window.dilation, groups, bottom
    )


def onednn_convolution(
    x: Tensor, packed: Tensor, bias: Tensor | None, window: Window, groups: int, slope: float | None
) -> Tensor:
    """With a slope, it applies that ReLU as it writes each value."""
    after = ("none", []) if slope is None else ("leaky_relu", [slope]) if slope else ("relu", [])
    settings = window.pad, window.stride, window.dilation, groups
    return torch.ops.mkldnn._convolution_pointwise(x, packed, bias, *settings, *after, "")


class OperationWatcher(TorchDispatchMode):
    """While one is entered, each of torch's operations in this thread goes through its `__torch_dispatch__`."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # To skip it, torch would import it, which takes seconds.


def own_operator(name: str) -> object:
    """What a trace holds for a function that `torch.library.custom_op` has registered as recaffe's."""
    return getattr(torch.ops.recaffe, name).default


def compiled_by_its_operations[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """`torch.compile` for fixed shapes, which traces what happens to the tensors and does not read the Python."""
    from torch import _dynamo as dynamo  # It takes seconds to import.

    traced = dynamo.nonstrict_trace(function)
    optimised = torch.compile(lambda *given, **named: traced(*given, **named), fullgraph=True, dynamic=False)

    def run(*given: P.args, **named: P.kwargs) -> T:
        try:
            with dynamo.config.patch(recompile_limit=256):  # All our functions count as one, by that lambda's code.
                return optimised(*given, **named)
        except dynamo.exc.TorchDynamoException as error:
            cause = str(getattr(error, "inner_exception", error)).partition("\n")[0]
            raise ConfigError(f"torch could not compile the net ({cause}). Set compile to false.") from None

    return run
