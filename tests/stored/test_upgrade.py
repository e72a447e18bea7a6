"""`recaffe upgrade` on a workspace that release 0.1.0 wrote and worked in. Never rewrite the archive.

It is all but .git of a workspace with five pairs in data/mine, which has since moved, after these commands:

    dvc add data/mine && dvc repro
    python stages/train.py -m seed=2,3
    python stages/train.py solver.max_iter=700   # killed after a snapshot
"""

import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from recaffe.formats.files import read_json
from recaffe.workflow.digests import files_in
from recaffe.workflow.installation import template
from tests.workflow.workspaces import (
    client_of,
    commit,
    edit,
    environment,
    run_script,
    run_tracked,
    runs_of,
    shell,
    trainings_in,
)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    with tarfile.open(Path(__file__).with_name("workspace-0.1.0.tar.xz")) as archive:
        archive.extractall(root, filter="data")
    shell(root, "git", "init")
    commit(root)
    return root


def contents(folder, *patterns):
    files = [path for name, path in files_in(folder).items() if not name.startswith((".git/", "scratch/digests/"))]
    return {path: path.read_bytes() for path in files if not patterns or any(map(path.match, patterns))}


def complaint(root, *command):
    result = subprocess.run(command, cwd=root, env=environment(), capture_output=True, text=True)
    assert result.returncode != 0 and "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("stage", ["configure", "convert", "mean", "surgery", "train", "score"])
def test_until_then_each_stage_stops_with_one_line(root, stage):
    (line,) = complaint(root, "python", f"stages/{stage}.py").splitlines()
    assert "Run `recaffe upgrade`" in line


def test_all_work_is_kept_and_none_is_done_again(root, capsys):
    theirs = "params.yaml", "own.yaml", "data/mine/*/*", "*/train/model.caffemodel", "pictures/val_prediction*"
    before, run = contents(root, *theirs), read_json(root / "artifacts/train/run.json")["mlflow_run"]
    assert "Run `recaffe upgrade`" in complaint(root, "dvc", "repro")
    shell(root, "recaffe", "upgrade")
    assert all((root / name).read_bytes() == text for name, text in template().items() if name != "params.yaml")
    upgraded = contents(root)
    shell(root, "recaffe", "upgrade")
    assert contents(root) == upgraded

    assert trainings_in(shell(root, "dvc", "repro")) == 0
    assert read_json(root / "artifacts/train/run.json")["mlflow_run"] == run
    assert "data/mine" in shell(root, "dvc", "data", "status", "--unchanged")
    assert before.items() <= contents(root, *theirs).items()
    assert [len(client_of(root).list_artifacts(each.info.run_id)) > 0 for each in runs_of(root)] == [1, 0, 1, 1, 1]

    run_script(root, "train", "solver.max_iter=700")
    assert "Resuming from iteration" in capsys.readouterr().out
    assert [each.info.status for each in runs_of(root)] == ["FINISHED"] * 5
    run_script(root, "train", "-m", "seed=1,2,3")
    assert trainings_in(capsys.readouterr().out) == 0


def test_a_model_that_dvc_removed_before_an_interrupted_training_is_kept_too(root, capsys):
    shutil.rmtree(root / "artifacts/train")
    (root / "artifacts/train.stamp").unlink()
    shell(root, "recaffe", "upgrade")
    run_tracked(root)
    assert trainings_in(capsys.readouterr().out) == 0


def test_an_unfinished_training_whose_settings_only_a_server_has_is_named_and_can_be_claimed(root):
    shutil.rmtree(root / "mlruns")
    assert "put them in params.yaml" in shell(root, "recaffe", "upgrade")
    edit(root / "params.yaml", "max_iter: 6", "max_iter: 700")
    assert "Moved an unfinished training" in shell(root, "recaffe", "upgrade")


def test_edited_files_stay_with_the_new_ones_beside_them(root, capsys):
    edit(root / "stages/mean.py", "import ", "import  ")
    edit(root / "conf/solver/scratch.yaml", "base_lr: ", "base_lr: 0.5 #")
    edit(root / ".gitignore", "/scratch", "/notes.txt\n/scratch")
    edited = contents(root, "stages/mean.py", "scratch.yaml")
    assert "The new one is stages/mean.py.new" in shell(root, "recaffe", "upgrade")
    assert contents(root, "stages/mean.py", "scratch.yaml") == edited
    assert shell(root, "git", "check-ignore", "notes.txt").strip() == "notes.txt"
    assert "data/mine" in shell(root, "dvc", "data", "status", "--unchanged")

    assert "stages/mean.py.new" in shell(root, "recaffe", "upgrade")
    assert "Make your edits in stages/mean.py.new" in complaint(root, "dvc", "repro")
    (root / "stages/mean.py.new").replace(root / "stages/mean.py")
    run_tracked(root)
    assert trainings_in(capsys.readouterr().out) == 1, "the edited preset has another rate"
