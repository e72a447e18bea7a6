"""Caffe's toolchain and the FCN segmentation recipe, on PyTorch.

`import recaffe as caffe` gives pycaffe's names. Each is imported at its first use, so this module loads no torch.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from recaffe import outdated as _outdated

# An old workspace's script would otherwise fail at its first import, before any other code of ours has run.
if _complaint := _outdated.complaint(Path(getattr(sys.modules["__main__"], "__file__", None) or "")):
    sys.exit(f"recaffe: error: {_complaint}")

TRAIN, TEST = 0, 1

_NAMES_BY_MODULE = {
    "recaffe.errors": "RecaffeError",
    "recaffe.segmentation.config": "PredictionConfig",
    "recaffe.segmentation.prediction.segmenter": "Segmenter",
    "recaffe.layers.spec": "NetSpec params to_proto",
    "recaffe.classifier": "Classifier",
    "recaffe.tools.glog": "init_log log",
    "recaffe.pycaffe.net": "Net layer_type_list",
    "recaffe.pycaffe.timer": "Timer",
    "recaffe.pycaffe.python_layer": "Layer",
    "recaffe.pycaffe.settings": "set_device set_mode_cpu set_mode_gpu set_precision set_random_seed",
    "recaffe.pycaffe.solvers": (
        "get_solver AdaDeltaSolver AdaGradSolver AdamSolver NesterovSolver RMSPropSolver SGDSolver"
    ),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
_SUBMODULES = ["classifier", "coord_map", "draw", "io", "layers", "net_spec", "proto", "score", "surgery"]

__all__ = ["TEST", "TRAIN"]
__all__ += [*_HOMES, "io", "layers"]

__path__.append(str(Path(__file__).parent / "pycaffe" / "modules"))


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("recaffe")
    if name not in _HOMES:
        raise AttributeError(f"recaffe has no {name}. docs/caffe.md lists the parts of pycaffe that it has.")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES})
