"""A pretend GPU. Its tensors hold real values in memory of their own, and it refuses what CUDA would refuse.

It knows nothing of streams, bfloat16 or speed.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from recaffe.layers import transfer

GPU = torch.device("cuda", 0)
_WAITING = {"_local_scalar_dense", "nonzero", "equal", "masked_select", "bincount", "_unique2"}
_CROSSING = {"copy_", "index", "index_put_"}
_ON_GPU = WeakIdKeyDictionary()


def is_on_gpu(x):
    return isinstance(x, Tensor) and torch._C._has_storage(x) and x.untyped_storage() in _ON_GPU


def _placed(result):
    _ON_GPU.update({x.untyped_storage(): True for x in tree_leaves(result) if isinstance(x, Tensor)})
    return result


class Generator(torch.Generator):
    device = None

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.device = torch.device(device)


class Kernels(TorchDispatchMode):
    waits = 0
    """How often the host has had to wait for the GPU."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name = function.overloadpacket.__name__
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, Tensor)]
        result = function(*arguments, **options or {})
        if not any(map(is_on_gpu, tensors)):
            return result
        assert "mkldnn" not in str(function), f"{function} runs only on the CPU"
        is_mixed = any(x.ndim and not is_on_gpu(x) for x in tensors)
        assert not is_mixed or name in _CROSSING, f"{function} has tensors on two devices"
        self.waits += is_mixed or name in _WAITING
        return result if name == "copy_" else _placed(result)


class Placement(TorchFunctionMode):
    def __init__(self, kernels):
        super().__init__()
        self.kernels = kernels

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name, first = dict(options or {}), function.__name__, next(iter(arguments), None)
        on_gpu = is_on_gpu(first)
        if name == "__get__" and on_gpu:
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if (attribute := function.__self__.__name__) in answers:
                return answers[attribute]
        if name in ("to", "cpu"):
            copy = options.pop("copy", False)
            target = arguments[1:] if name == "to" else ["cpu"]
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(*target, **options)
            if device and (device.type == "cuda") != on_gpu:
                self.kernels.waits += not non_blocking
                moved = first.to(dtype or first.dtype, copy=True)
                _ON_GPU.pop(moved.untyped_storage(), None)
                return moved if on_gpu else _placed(moved)
            layout = options.get("memory_format", torch.preserve_format)
            return first.to(dtype or first.dtype, copy=copy, memory_format=layout)
        assert not (on_gpu and name in ("numpy", "__array__")), "NumPy cannot read a GPU's memory"
        if wanted := torch.device(options.get("device") or "cpu").type == "cuda":
            options["device"] = "cpu"
        if generator := options.get("generator"):
            assert (generator.device == GPU) == (wanted or on_gpu), "the generator is on another device"
        self.kernels.waits += (on_gpu and name in ("tolist", "new_tensor")) or (wanted and name == "tensor")
        result = function(*arguments, **options)
        return _placed(result) if wanted or (on_gpu and name == "new_tensor") else result


@contextmanager
def pretend_gpu():
    """Yields what counts the waits."""
    stream = SimpleNamespace(wait_stream=lambda _: None)
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "is_bf16_supported": False}
    answers |= {"device": nullcontext(), "stream": nullcontext(), "current_stream": stream}
    answers |= {"get_device_properties": SimpleNamespace(name="Pretend", major=9, minor=0), "get_arch_list": ["sm_90"]}
    changes = [(torch.cuda, name, mock.Mock(return_value=answer)) for name, answer in answers.items()]
    changes += [(Tensor, "pin_memory", Tensor.clone), (Tensor, "record_stream", lambda *_: None)]
    changes += [(torch, "Generator", Generator), (transfer, "_transfer_stream", lambda _: stream)]
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(mock.patch.object(*change))
        kernels = stack.enter_context(Kernels())
        stack.enter_context(Placement(kernels))
        yield kernels
