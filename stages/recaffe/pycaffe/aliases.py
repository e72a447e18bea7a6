"""The module names by which scripts for Caffe and FCN know our modules."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path

FCN_MODULES = {
    "score": "modules/score.py",
    "surgery": "modules/surgery.py",
    **{f"{name}_layers": "fcn_layers.py" for name in ("nyud", "pascalcontext", "siftflow", "voc")},
}


class _FcnFinder:
    """A user's own module of the same name wins. The pipeline's surgery.py and score.py do not."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in FCN_MODULES:
            return None
        # An editable installation puts the folder of the stage scripts on the path.
        folders = [folder for folder in sys.path if Path(folder).resolve() != Path(__file__).resolve().parents[2]]
        own = PathFinder.find_spec(name, folders)
        return own if own and own.origin else spec_from_file_location(name, Path(__file__).parent / FCN_MODULES[name])


def stand_in_for_caffe() -> None:
    """From now on, `import caffe` finds recaffe, even where a script has put Caffe on its path."""
    sys.modules.setdefault("caffe", sys.modules["recaffe"])
    if not any(isinstance(finder, _FcnFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _FcnFinder())
        sys.path.insert(0, str(Path(__file__).with_name("for_workers")))
