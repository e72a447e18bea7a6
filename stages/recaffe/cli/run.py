"""`recaffe run`: a script that was written for pycaffe, unchanged."""

import ast
import runpy
import sys
from pathlib import Path

from recaffe.errors import ConfigError, FormatError
from recaffe.formats.files import read_bytes
from recaffe.formats.kinds import first_bytes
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
    _check_syntax(script)
    stand_in_for_caffe()
    sys.argv = list(arguments)
    sys.path.insert(0, str(script.resolve().parent))
    runpy.run_path(arguments[0], run_name="__main__")


def _check_syntax(script: Path) -> None:
    """Many scripts for Caffe are in Python 2."""
    try:
        ast.parse(read_bytes(script), script)
    except (SyntaxError, ValueError) as error:
        first_bytes(script, "a Python script")
        raise FormatError(f"{script} is not Python 3: {error}. Correct it, or convert it from Python 2.") from None
