"""New workspaces, made of the same files as the repository's own."""

import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from recaffe.errors import OutputError, listed
from recaffe.formats.files import remove, write_bytes
from recaffe.workflow.places import LOCAL
from recaffe.workflow.workspace.manifest import workspace_files

DVC_CONFIG = b"[core]\n    analytics = false\n    check_update = false\n"
"""Not copied, since a checkout's may have gained a remote, with its address and keys."""


def new_files() -> dict[str, bytes]:
    return {**workspace_files(), ".dvc/config": DVC_CONFIG}


def check_free(folder: Path, names: Mapping[str, bytes]) -> None:
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file. Give a folder for the workspace.")
    if taken := [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]:
        raise OutputError(f"{folder} already has {listed(taken, 3)}. Give another folder, or move those away.")


def write_workspace(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes all the files or none, and makes the folder a Git repository if it is not one."""
    check_free(folder, files)
    if not shutil.which("git"):
        raise OutputError("DVC needs Git, and `git` is not on the PATH. Install it.")
    paths = [folder / name for name in (*files, ".git")]
    new = {part for path in paths for part in (path, *path.parents) if not part.exists()}
    try:
        for name, content in files.items():
            write_bytes(folder / name, content)
        if folder / ".git" in new:
            _first_commit(folder, [name for name in files if name != LOCAL])
    except BaseException:
        for path in new:
            remove(path)
        raise


def _first_commit(folder: Path, names: list[str]) -> None:
    """`dvc exp run` needs one."""

    def git(*arguments: str, check: bool = True) -> bool:
        result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
        if check and result.returncode:
            raise OutputError(f"Git cannot make a repository in {folder}: {result.stderr.strip()}")
        return result.returncode == 0

    git("init")
    git("add", "--force", "--", *names)
    has_identity = git("var", "GIT_COMMITTER_IDENT", check=False)
    identity = [] if has_identity else ["-c", "user.name=recaffe", "-c", "user.email="]
    git(*identity, "commit", "--message", "Start a recaffe workspace")
