"""New workspaces, made of the same files as the repository's own."""

import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from recaffe.errors import OutputError
from recaffe.formats.files import read_text, write_text
from recaffe.workflow.pipeline import STAGES

FILES = (
    ".dvc/.gitignore",
    ".dvc/plots",
    ".dvcignore",
    ".gitignore",
    "conf",
    "dvc.yaml",
    "params.yaml",
    *(f"stages/{stage}.py" for stage in ("configure", *STAGES)),
)

DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
"""Not copied, since a checkout's may have gained a remote, with its address and keys."""


def template() -> dict[str, str]:
    """Each file's text by its path. A wheel has them in the package; a checkout has them around it."""
    packaged = Path(__file__).with_name("template")
    root = packaged if packaged.is_dir() else Path(__file__).parents[3]
    paths = [path for name in FILES for path in (root / name, *sorted((root / name).rglob("[!.]*")))]
    texts = {path.relative_to(root).as_posix(): read_text(path) for path in paths if path.is_file()}
    return {**texts, ".dvc/config": DVC_CONFIG}


def check_free(folder: Path, names: Mapping[str, str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file. Give a folder for the workspace.")
    if taken := [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]:
        more = f" and {len(taken) - 3} more" if len(taken) > 3 else ""
        raise OutputError(
            f"{folder} already has {', '.join(taken[:3])}{more}. Give another folder, or move those away."
        )


def write_workspace(folder: Path, files: Mapping[str, str]) -> None:
    """Writes all the files or none, and makes the folder a Git repository if it is not one."""
    check_free(folder, files)
    if not shutil.which("git"):
        raise OutputError("DVC needs Git, and `git` is not on the PATH. Install it.")
    paths = [folder / name for name in (*files, ".git")]
    new = {part for path in paths for part in (path, *path.parents) if not part.exists()}
    try:
        for name, text in files.items():
            write_text(folder / name, text)
        if folder / ".git" in new:
            _first_commit(folder, list(files))
    except BaseException:
        for path in new:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()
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
