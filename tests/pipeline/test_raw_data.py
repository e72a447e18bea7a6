"""Raw data that is versioned with `dvc add`."""

import shutil

import pytest

from recaffe.formats.files import read_json
from tests.workflow.workspaces import commit, own_workspace, shell, toy_workspace, write_pairs, write_toy_stages


def images(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.png")}


@pytest.mark.parametrize("added", [["data/mine"], ["data/mine/photos", "data/mine/masks"], ["data"]], ids=" ".join)
def test_it_outlives_every_dvc_command_and_stays_out_of_git(tmp_path, added):
    root = toy_workspace(tmp_path / "project")
    write_pairs(root / "data/mine", 2)
    before = images(root / "data")
    shell(root, "git", "add", ".")
    shell(root, "dvc", "add", *added)
    shell(root, "dvc", "remote", "add", "--default", "store", str(tmp_path / "store"))
    commit(root)
    assert ".png" not in shell(root, "git", "ls-files")

    for command in "push", "pull --allow-missing", "checkout --allow-missing", "gc --workspace --cloud --force":
        shell(root, "dvc", *command.split())
        assert images(root / "data") == before, command
    shutil.rmtree(root / ".dvc/cache")
    shutil.rmtree(root / added[0])
    shell(root, "dvc", "pull", "--allow-missing")
    assert images(root / "data") == before


@pytest.mark.parametrize(
    "how", ["", pytest.param("--temp", marks=pytest.mark.slow), "--queue && dvc exp run --run-all"]
)
def test_an_experiment_reads_it_and_leaves_it(tmp_path, how):
    root = own_workspace(tmp_path, tmp_path / "data/mine")
    write_toy_stages(root)
    before = images(root / "data")
    shell(root, "dvc", "add", "data/mine")
    commit(root)
    shell(root, "sh", "-c", f"dvc exp run --name tried -S ++overrides.solver.base_lr=0.25 {how}")
    shell(root, "dvc", "exp", "apply", "tried")
    assert read_json(root / "artifacts/score/metrics.json") == {"val": {"mean_iu": 0.25}}
    assert images(root / "data") == before
