"""All that we ask of OpenVINO."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

TELEMETRY = "openvino_telemetry"


@cache
def is_installed() -> bool:
    return find_spec("openvino") is not None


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


class Program:
    """A recording, compiled for the CPU. NotImplementedError says that OpenVINO cannot run it."""

    def __init__(self, recording: fx.GraphModule, in_bfloat16: bool) -> None:
        openvino = imported()
        from openvino.frontend import FrontEndManager
        from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,  # Jobs side by side would all take the same cores.
        }
        self._recording = recording  # The program reads its constants in place.
        try:
            frontend, decoder = FrontEndManager().load_by_framework("pytorch"), TorchFXPythonDecoder(recording)
            model = frontend.convert(frontend.load(decoder))
            self._request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        except Exception as error:  # Its errors have no narrower base.
            raise NotImplementedError(str(error)) from None
        names = [node.name for node in recording.graph.find_nodes(op="placeholder")]
        self._inputs = [  # It has dropped those that give only a size.
            (names.index(name), self._request.get_tensor(port).data)
            for port in self._request.model_inputs
            for name in port.names.intersection(names)
        ]
        self._outputs = [tensor.data for tensor in self._request.output_tensors]

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        # NumPy makes the copies: after any work of their own, torch's threads would spin on the cores for a while.
        for index, target in self._inputs:
            np.copyto(target, inputs[index].float().numpy())
        self._request.infer(share_outputs=True)
        return tuple(torch.from_numpy(array.copy()) for array in self._outputs)
