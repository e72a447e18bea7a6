"""The module names by which scripts for Caffe and FCN know our modules."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

SUBMODULES = {
    "classifier": "recaffe.pycaffe.classifier",
    "coord_map": "recaffe.pycaffe.coord_map",
    "io": "recaffe.pycaffe.io",
    "net_spec": "recaffe.net.spec",
    "proto": "recaffe.pycaffe.proto",
    "score": "recaffe.pycaffe.score",
    "surgery": "recaffe.pycaffe.surgery",
}

FCN_MODULES = {
    "score": "recaffe.pycaffe.score",
    "surgery": "recaffe.pycaffe.surgery",
    "nyud_layers": "recaffe.pycaffe.fcn_layers",
    "pascalcontext_layers": "recaffe.pycaffe.fcn_layers",
    "siftflow_layers": "recaffe.pycaffe.fcn_layers",
    "voc_layers": "recaffe.pycaffe.fcn_layers",
}


class _AliasFinder:
    """A user's own module of the same name wins. The pipeline's surgery.py and score.py do not."""

    def __init__(self) -> None:
        self.targets: dict[str, str] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.targets:
            return None
        # An editable installation puts the folder of the stage scripts on the path.
        folders = [folder for folder in sys.path if Path(folder).resolve() != Path(__file__).resolve().parents[2]]
        own = PathFinder.find_spec(name, folders) if name in FCN_MODULES else None
        return own if own and own.origin else ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self.targets[module.__name__])


_finder = _AliasFinder()
sys.meta_path.insert(0, _finder)


def provide_submodules(package: str) -> None:
    _finder.targets.update({f"{package}.{name}": target for name, target in SUBMODULES.items()})


def stand_in_for_caffe() -> None:
    """From now on, `import caffe` finds recaffe, even where a script has put Caffe on its path."""
    if sys.modules.setdefault("caffe", sys.modules["recaffe"]) is sys.modules["recaffe"]:
        provide_submodules("caffe")
    _finder.targets.update(FCN_MODULES)
