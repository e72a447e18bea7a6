"""Bringing a workspace to the installed recaffe. It can be interrupted, and a second run changes nothing."""

from collections.abc import Iterator
from pathlib import Path

from recaffe.errors import ConfigError
from recaffe.formats.files import read_bytes, write_bytes
from recaffe.workflow.digests import text_digest
from recaffe.workflow.installation import PARAMS, installed, template_root
from recaffe.workflow.places import Places
from recaffe.workflow.workspace import release_0_1
from recaffe.workflow.workspace.manifest import (
    FOLDER,
    LAYOUT,
    MANIFEST,
    REQUIREMENTS,
    Manifest,
    check_workspace,
    workspace_files,
)


def upgrade(root: Path) -> Iterator[str]:
    """Yields a line for each thing that it has done, or that the user has yet to do."""
    if not ((root / "dvc.yaml").is_file() and (root / "params.yaml").is_file() and (root / "conf").is_dir()):
        raise ConfigError(
            f"{root} is no workspace. Run this where `recaffe init` wrote dvc.yaml, params.yaml and conf."
        )
    old = Manifest.read(root) if (root / MANIFEST).exists() else release_0_1.manifest()
    if old.layout > LAYOUT:
        check_workspace(root)
    if old.layout < LAYOUT:
        release_0_1.restore_model(root)
    yield from release_0_1.adopt_work(Places(root))
    if root == template_root():  # Git brings the repository's own files up to date.
        return
    yield from release_0_1.mend_ignores(root, old)

    new = workspace_files()
    manifest = new.pop(MANIFEST)
    for name, content in new.items():
        if name != PARAMS and (line := _bring(root, name, content, old.files.get(name))):
            yield line
    waiting = [name for name in new if (root / f"{name}.new").exists()]
    for name in waiting:
        yield f"Kept {name}, which you have edited. The new one is {name}.new: make your edits in that, and rename it."
    wanted = read_bytes(root / REQUIREMENTS).decode(errors="replace")
    for wheel in (root / FOLDER).glob("recaffe-*.whl"):
        if f"{FOLDER}/{wheel.name}" not in new and wheel.name not in wanted:
            wheel.unlink()
    if old.written_by.get("build") != installed()["build"]:
        write_bytes(root / MANIFEST, manifest)
        first = "Deal with the .new files, run" if waiting else "Run"
        yield f"The workspace is now for recaffe {installed()['recaffe']}. {first} `dvc repro`, and commit the changes."


def _bring(root: Path, name: str, content: bytes, as_written: str | None) -> str | None:
    """`as_written` is the digest that the file had before the user could edit it."""
    path, new = root / name, text_digest(content)
    if not path.exists():
        if as_written and name.startswith("conf/") and name != "conf/config.yaml":  # A preset that the user removed.
            return None
        write_bytes(path, content)
        return f"Added {name}"
    present = text_digest(read_bytes(path))
    if new in (present, as_written) or name.endswith(".whl"):
        return None
    if present == as_written:
        write_bytes(path, content)
        return f"Updated {name}"
    write_bytes(root / f"{name}.new", content)
    return None
