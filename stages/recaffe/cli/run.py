"""`recaffe run`: a script that was written for pycaffe, unchanged."""

import runpy
import sys
from pathlib import Path

from recaffe.errors import ConfigError, FormatError
from recaffe.pycaffe.aliases import stand_in_for_caffe

USAGE = """usage: recaffe run SCRIPT [ARGS]

Runs a Python 3 script in which `import caffe` finds recaffe. So do `import surgery`, `import score` and FCN's data
layers, unless you have modules of those names."""


def main(arguments: list[str]) -> None:
    if not arguments:
        raise ConfigError("Name the script: recaffe run SCRIPT [ARGS].")
    if arguments[0] in ("-h", "-help", "--help"):
        print(USAGE)
        return
    script = Path(arguments[0])
    if not script.is_file():
        raise FormatError(f"{script}: there is no such script. Check the path.")
    stand_in_for_caffe()
    sys.argv = list(arguments)
    sys.path.insert(0, str(script.resolve().parent))
    runpy.run_path(arguments[0], run_name="__main__")
