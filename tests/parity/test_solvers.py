from pathlib import Path

import pytest

from recaffe.formats.prototxt import read_solver
from recaffe.solver.solver import Solver
from tests.parity.harness import EXPECTED, ask_caffe, assert_close, expected
from tests.parity.running import set_blobs, stored
from tests.parity.solver_cases import RESUMED, SNAPSHOT, SOLVERS, STEPS, snapshot_files, write_solver

pytestmark = [pytest.mark.usefixtures("among_own_case_files"), pytest.mark.pretend]


def started(name, device=None):
    solver = Solver(read_solver(write_solver(name)), device)
    set_blobs(solver.net)
    return solver


def assert_ends_as_caffe_did(name, solver):
    for blob, values in stored(solver.net).items():
        assert_close(blob, values, expected("solvers", name)[f"data {blob}"])


@pytest.mark.parametrize("name", SOLVERS)
def test_solver_follows_caffes_weights(name, device):
    solver = started(name, device)
    solver.step(STEPS)
    assert_ends_as_caffe_did(name, solver)


@pytest.mark.parametrize("name", RESUMED)
def test_solver_resumes_from_caffes_snapshot(name, device):
    solver = started(name, device)
    solver.restore(EXPECTED / snapshot_files(name)[1])
    solver.step(STEPS - SNAPSHOT)
    assert_ends_as_caffe_did(name, solver)


def test_caffe_resumes_from_our_snapshots(real_caffe):
    jobs = []
    for name in RESUMED:
        started(name).step(SNAPSHOT)
        jobs.append({"solver": write_solver(name), "snapshot": snapshot_files(name)[1], "steps": STEPS - SNAPSHOT})
    for name, answer in zip(RESUMED, ask_caffe(real_caffe, Path(), jobs), strict=True):
        assert answer is not None, f"Caffe refused the snapshot of {name}"
        for blob, values in answer.items():
            assert_close(f"{blob} of {name}", values, expected("solvers", name)[blob])
