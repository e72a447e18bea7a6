"""All that we ask of OpenVINO."""

import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

TELEMETRY = "openvino_telemetry"


_programs: weakref.WeakSet["Program"] = weakref.WeakSet()
_lost = threading.Event()
"""OpenVINO cannot be used in this process any more."""


@cache
def is_installed() -> bool:
    return find_spec("openvino") is not None


def _never_free(thing: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def _abandon_programs() -> None:
    """In a forked child. To free a program, OpenVINO would wait for threads that stayed with the parent."""
    if "openvino" in sys.modules:
        _lost.set()
    for program in _programs:
        _never_free(program)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_programs)


def imported() -> Any:
    """OpenVINO reports each import to Google Analytics, unless it cannot find the package that does that."""
    if "openvino" not in sys.modules and TELEMETRY not in sys.modules:
        sys.modules[TELEMETRY] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            del sys.modules[TELEMETRY]
    import openvino

    return openvino


@cache
def _core() -> Any:
    """Its CPU plugin gives signals a stack of its own. If another thread unloaded that, Ctrl-C would be a segfault."""
    _never_free(core := imported().Core())
    return core


class Program:
    """A recording, compiled for the CPU. NotImplementedError says that OpenVINO cannot run it."""

    def __init__(self, recording: fx.GraphModule, in_bfloat16: bool) -> None:
        if _lost.is_set():
            raise NotImplementedError("It could not be imported, or its threads stayed with the parent process.")
        try:
            core = _core()
            from openvino.frontend import FrontEndManager
            from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder
        except ImportError as error:
            _lost.set()
            if isinstance(error.__cause__, KeyboardInterrupt):  # Its compiled modules wrap whatever stops them.
                raise KeyboardInterrupt from None
            raise NotImplementedError(str(error)) from None

        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,  # Jobs side by side would all take the same cores.
        }
        self._recording = recording  # The program reads its constants in place.
        try:
            frontend, decoder = FrontEndManager().load_by_framework("pytorch"), TorchFXPythonDecoder(recording)
            model = frontend.convert(frontend.load(decoder))
            self._request = core.compile_model(model, "CPU", settings).create_infer_request()
        except Exception as error:  # Its errors have no narrower base.
            raise NotImplementedError(str(error)) from None
        names = [node.name for node in recording.graph.find_nodes(op="placeholder")]
        self._inputs = [  # It has dropped those that give only a size.
            (names.index(name), self._request.get_tensor(port).data)
            for port in self._request.model_inputs
            for name in port.names.intersection(names)
        ]
        self._outputs = [tensor.data for tensor in self._request.output_tensors]
        _programs.add(self)

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...] | None:
        """None if torch must make this pass: OpenVINO's ReLU and maxima would hide a NaN."""
        # NumPy makes the copies: after any work of their own, torch's threads would spin on the cores for a while.
        for index, target in self._inputs:
            np.copyto(target, inputs[index].float().numpy())
        if _lost.is_set() or not all(np.isfinite(target).all() for _, target in self._inputs):
            return None
        self._request.infer(share_outputs=True)
        return tuple(torch.from_numpy(array.copy()) for array in self._outputs)
