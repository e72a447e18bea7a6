"""Raw data that is versioned with `dvc add`."""

import shutil

import pytest

from tests.workflow.workspaces import shell, toy_workspace, write_pairs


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
    shell(root, "git", "add", ".")
    shell(root, "git", "commit", "--message", "Add the data")
    assert ".png" not in shell(root, "git", "ls-files")

    for command in "push", "pull --allow-missing", "checkout --allow-missing", "gc --workspace --cloud --force":
        shell(root, "dvc", *command.split())
        assert images(root / "data") == before, command
    shutil.rmtree(root / ".dvc/cache")
    shutil.rmtree(root / added[0])
    shell(root, "dvc", "pull", "--allow-missing")
    assert images(root / "data") == before
