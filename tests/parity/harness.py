"""Asking real Caffe, and comparing with what it said."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
EXPECTED = HERE / "expected"
TOLERANCE = 1e-4
"""Of the relative L2 error."""


def ask_caffe(caffe_home, folder, jobs, python=None):
    """For each job of oracle.py, Caffe's arrays by name, or None if it refused."""
    (folder / "jobs.json").write_text(json.dumps(jobs))
    settings = {"GLOG_minloglevel": "2", "GLOG_logtostderr": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": ""}
    command = [python or caffe_home / "bin/python", "-B", HERE / "oracle.py", "jobs.json"]
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=True)
    results = [folder / f"{index}.npz" for index in range(len(jobs))]
    return [dict(np.load(path)) if path.exists() else None for path in results]


def expected(group, case):
    return _expected(group)[case]


@cache
def _expected(group):
    cases = {}
    for key, array in np.load(EXPECTED / f"{group}.npz").items():
        case, name = key.split("|")
        cases.setdefault(case, {})[name] = array
    return cases


def assert_close(name, ours, theirs):
    ours = np.asarray(ours.detach().cpu() if hasattr(ours, "detach") else ours, np.float64)
    assert ours.shape == theirs.shape, f'"{name}" has the shape {ours.shape}, and in Caffe {theirs.shape}'
    error, size = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
    assert error <= TOLERANCE * size, f'"{name}" is the first to differ from Caffe: by {error:.3g} in {size:.3g}'
