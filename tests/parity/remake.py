"""Remakes expected/ from real Caffe: `CAFFE_HOME=DIR python -m tests.parity.remake`."""

import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from tests.parity import solver_cases
from tests.parity.files import write_files
from tests.parity.harness import EXPECTED, ask_caffe
from tests.parity.net_cases import GROUPS


def is_worth_keeping(case, name):
    """Not what values.py makes, what Split copies, or a probe. Of the stored blobs, only BatchNorm's change."""
    kind, _, blob = name.partition(" ")
    if kind == "data":
        return blob.startswith(("batchnorm", "bn"))
    is_source = any(f'name: "{blob}" type: "{source}"' in case.text for source in ("Input", "Parameter"))
    return not (is_source or blob.startswith("probe") or "_split_" in blob)


def main():
    caffe_home = Path(os.environ["CAFFE_HOME"]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_files(Path())
        jobs = {}
        for group, cases in GROUPS.items():
            for index, (name, case) in enumerate(cases.items()):
                Path(f"{group}{index}.prototxt").write_text(case.text)
                jobs[group, name] = {"net": f"{group}{index}.prototxt", **case.job}
        for name in solver_cases.SOLVERS:
            jobs["solvers", name] = {"solver": solver_cases.write_solver(name), "steps": solver_cases.STEPS}
        answers = dict(zip(jobs, ask_caffe(caffe_home, Path(), list(jobs.values())), strict=True))
        if refused := [name for name, answer in answers.items() if answer is None]:
            raise SystemExit(f"Caffe refused {refused}")

        for old in set(EXPECTED.iterdir()) - {EXPECTED / "forks.npz"}:
            old.unlink()
        for name in solver_cases.RESUMED:
            for file in solver_cases.snapshot_files(name):
                shutil.copy(file, EXPECTED)
    arrays = {}
    for (group, case), answer in answers.items():
        for name, array in answer.items():
            if group == "solvers" or is_worth_keeping(GROUPS[group][case], name):
                arrays.setdefault(group, {})[f"{case}|{name}"] = array
    for group, named in arrays.items():
        np.savez_compressed(EXPECTED / f"{group}.npz", **named)


if __name__ == "__main__":
    main()
