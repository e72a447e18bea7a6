"""Remakes expected/forks.npz: `python -m tests.parity.remake_forks PYTHON`.

In PYTHON, `import caffe` must find Sophgo's fork. The wheel of tpu-mlir 1.31 has it, for Python 3.10.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.parity.fork_cases import CASES
from tests.parity.harness import EXPECTED, ask_caffe
from tests.parity.remake import is_worth_keeping


def main(python):
    with tempfile.TemporaryDirectory() as scratch:
        for index, case in enumerate(CASES.values()):
            Path(scratch, f"{index}.prototxt").write_text(case.text)
        jobs = [{"net": f"{index}.prototxt", **case.job} for index, case in enumerate(CASES.values())]
        answers = dict(zip(CASES, ask_caffe(None, Path(scratch), jobs, python), strict=True))
    if refused := [name for name, answer in answers.items() if answer is None]:
        raise SystemExit(f"The fork refused {refused}")
    kept = {
        f"{case}|{name}": array
        for case, answer in answers.items()
        for name, array in answer.items()
        if is_worth_keeping(CASES[case], name)
    }
    np.savez_compressed(EXPECTED / "forks.npz", **kept)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
