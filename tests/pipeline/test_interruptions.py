"""Training with the real stages, stopped and started again."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
import torch

from recaffe.formats.files import read_json
from tests.workflow.workspaces import client_of, environment, run_script, runs_of, small_workspace

LONG_ENOUGH = ["solver.max_iter=60", "solver.snapshot=5", "solver.test_interval=20", "solver.display=10"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return small_workspace(tmp_path_factory.mktemp("interrupted"))


@contextmanager
def training(root, *overrides):
    """The process of a run that has written a snapshot."""
    same_threads = environment(OMP_NUM_THREADS=str(torch.get_num_threads()))
    command = [sys.executable, "stages/train.py", *overrides]
    earlier = set(root.glob("scratch/train-*/*_iter_*.solverstate"))
    process = psutil.Popen(command, cwd=root, env=same_threads, stderr=subprocess.PIPE, text=True)
    try:
        while not {path for path in root.glob("scratch/train-*/*_iter_*.solverstate") if path.name[0] != "."} - earlier:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in *process.children(recursive=True), process:
                each.kill()


def train(root, name, *overrides):
    run_script(root, "train", *overrides, f"hydra.run.dir='{root / name}'")
    return root / name / "train"


def test_a_killed_run_resumes_in_the_same_mlflow_run_and_ends_in_the_same_bytes(root, capsys):
    with training(root, *LONG_ENOUGH) as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL

    train(root, "other", "solver.max_iter=2")
    assert "Resuming" not in capsys.readouterr().out, "other settings start afresh"
    killed, _ = runs_of(root)
    assert killed.info.status == "KILLED"

    resumed = train(root, "resumed", *LONG_ENOUGH, "workers=1")
    assert int(re.search(r"Resuming from iteration (\d+)", capsys.readouterr().out)[1]) >= 5
    assert read_json(resumed / "run.json")["mlflow_run"] == killed.info.run_id
    assert client_of(root).get_run(killed.info.run_id).info.status == "FINISHED"

    unbroken = train(root, "unbroken", *LONG_ENOUGH, "workers=3")
    assert "Resuming" not in capsys.readouterr().out
    for file in "model.caffemodel", "snapshots/model_iter_60.solverstate", "curves.json":
        assert (resumed / file).read_bytes() == (unbroken / file).read_bytes()


def test_a_rank_that_dies_ends_the_job_with_an_error_and_a_rerun_finishes_it(root, capfd):
    overrides = [*LONG_ENOUGH, "processes=2"]
    with training(root, *overrides) as process:
        (second,) = [child for child in process.children(recursive=True) if child.environ().get("RANK") == "1"]
        second.kill()
        assert "One of the 2 training processes failed" in process.communicate(timeout=120)[1]
        assert process.returncode == 1

    model = train(root, "ranks", *overrides)
    assert capfd.readouterr().out.count("Resuming from iteration") == 1
    (run,) = [run for run in runs_of(root) if run.data.params["processes"] == "2"]
    assert run.info.status == "FINISHED" and run.info.run_id == read_json(model / "run.json")["mlflow_run"]
    assert {"train/loss", "val/mean_iu", "final/val/mean_iu"} <= set(run.data.metrics)


def test_the_same_job_twice_at_once_takes_turns(root):
    overrides = [*LONG_ENOUGH, "seed=7"]
    with training(root, *overrides, f"hydra.run.dir='{root / 'first'}'") as process:
        second = train(root, "second", *overrides)
        assert process.wait() == 0
    assert (second / "model.caffemodel").read_bytes() == (root / "first/train/model.caffemodel").read_bytes()
