"""Training with the real stages, stopped and started again."""

import re
import signal
import sys
import time
from contextlib import contextmanager, suppress
from subprocess import PIPE

import psutil
import pytest
import torch

from recaffe.cli.main import main as recaffe
from recaffe.formats.files import read_json
from tests.workflow.workspaces import (
    client_of,
    edited_package,
    environment,
    run_script,
    runs_of,
    shell,
    small_workspace,
    trainings_in,
    write_pairs,
)

LONG_ENOUGH = ["solver.max_iter=60", "solver.snapshot=5", "solver.test_interval=20", "solver.display=10"]
SNAPSHOTS = "scratch/trainings/*/checkpoints/model_iter_*.solverstate"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return small_workspace(tmp_path_factory.mktemp("interrupted"))


@contextmanager
def training(root, *overrides):
    """The process of a run that has written a snapshot."""
    same_threads = environment(OMP_NUM_THREADS=str(torch.get_num_threads()))
    command = [sys.executable, "stages/train.py", *overrides]
    earlier = set(root.glob(SNAPSHOTS))
    process = psutil.Popen(command, cwd=root, env=same_threads, stdout=PIPE, stderr=PIPE, text=True)
    try:
        while not set(root.glob(SNAPSHOTS)) - earlier:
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


def test_a_killed_run_resumes_in_the_same_mlflow_run_and_ends_in_the_same_bytes(root, tmp_path, capsys):
    with training(root, *LONG_ENOUGH) as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL

    (snapshots,) = root.glob("scratch/trainings/*")
    train(root, "other", *LONG_ENOUGH[1:], "solver.max_iter=2")
    output = capsys.readouterr().out
    assert "Resuming" not in output and "differs in solver.max_iter (it had 60)" in output
    assert f"Its snapshots stay in scratch/trainings/{snapshots.name}" in output
    killed, _ = runs_of(root)
    assert killed.info.status == "KILLED"

    resumed = train(root, "resumed", *LONG_ENOUGH, "workers=1")
    assert int(re.search(r"Resuming from iteration (\d+)", capsys.readouterr().out)[1]) >= 5
    assert read_json(resumed / "run.json")["mlflow_run"] == killed.info.run_id
    assert client_of(root).get_run(killed.info.run_id).info.status == "FINISHED"

    unbroken = train(small_workspace(tmp_path), "unbroken", *LONG_ENOUGH, "workers=3")
    for file in "model.caffemodel", "snapshots/model_iter_60.solverstate", "curves.json":
        assert (resumed / file).read_bytes() == (unbroken / file).read_bytes()


def test_an_interrupted_model_predicts_and_its_training_outlives_an_upgrade_of_the_package(root, tmp_path):
    overrides = [*LONG_ENOUGH, "solver.max_iter=200", "seed=3"]
    with training(root, *overrides) as process:
        process.terminate()
        model = re.search(r"best model so far is in (\S+),", process.communicate(timeout=120)[0])[1]
        assert process.returncode == 130
    write_pairs(tmp_path, 1)
    assert recaffe(["predict", str(root / model), str(tmp_path / "photos"), "--out", str(tmp_path / "out")]) == 0

    later = edited_package(tmp_path / "later")
    output = shell(root, "python", "stages/train.py", *overrides, "solver.snapshot=50", PYTHONPATH=later)
    assert "Resuming from iteration" in output


@pytest.mark.slow
def test_a_rank_that_dies_ends_the_job_with_an_error_and_a_rerun_finishes_it(root, capfd):
    overrides = [*LONG_ENOUGH, "processes=2"]
    with training(root, *overrides) as process:
        # The first of them: a rank may have children of its own.
        second = next(child for child in process.children(recursive=True) if child.environ().get("RANK") == "1")
        second.kill()
        assert "One of the 2 training processes failed" in process.communicate(timeout=120)[1]
        assert process.returncode == 1

    model = train(root, "ranks", *overrides)
    assert capfd.readouterr().out.count("Resuming from iteration") == 1
    (run,) = [run for run in runs_of(root) if run.data.params["processes"] == "2"]
    assert run.info.status == "FINISHED" and run.info.run_id == read_json(model / "run.json")["mlflow_run"]
    assert {"train/loss", "val/mean_iu", "final/val/mean_iu"} <= set(run.data.metrics)


@pytest.mark.slow
def test_the_users_own_torchrun_trains_once(root):
    command = "torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2", "stages/train.py"
    assert [trainings_in(shell(root, *command)) for _ in range(2)] == [1, 0]


def test_the_same_job_twice_at_once_trains_once(root, capsys):
    overrides = [*LONG_ENOUGH, "seed=7"]
    with training(root, *overrides, f"hydra.run.dir='{root / 'first'}'") as process:
        second = train(root, "second", *overrides)
        assert process.wait() == 0
    assert trainings_in(capsys.readouterr().out) == 0
    assert (second / "model.caffemodel").read_bytes() == (root / "first/train/model.caffemodel").read_bytes()
