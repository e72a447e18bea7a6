"""What recaffe wrote into a workspace, by which it tells the user's edits from its own files."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from recaffe.errors import ConfigError, FormatError
from recaffe.formats.files import json_text, read_json, write_bytes
from recaffe.outdated import UPGRADE
from recaffe.workflow.code import meaning_digest
from recaffe.workflow.digests import text_digest
from recaffe.workflow.installation import installed, template, template_root, wheel

FOLDER = ".recaffe"
MANIFEST, REQUIREMENTS = f"{FOLDER}/manifest.json", "requirements.txt"
INSTALL = f"`pip install -r {REQUIREMENTS}`"

LAYOUT = 2
"""Raise it when the library cannot work with the scripts or the dvc.yaml of the workspaces that exist."""


@dataclass
class Manifest:
    layout: int = LAYOUT
    scripts: dict[str, str] = field(default_factory=dict)
    """Digests of what each does."""
    files: dict[str, str] = field(default_factory=dict)
    """Digests of each one's text."""
    written_by: dict[str, str] = field(default_factory=dict)
    """Empty in recaffe's own repository, which has the library beside its scripts."""

    @classmethod
    def read(cls, root: Path) -> "Manifest":
        try:
            return cls(**read_json(root / MANIFEST))
        except TypeError:
            raise FormatError(f"{root / MANIFEST} is damaged. Restore it with `git checkout`.") from None

    @classmethod
    def of_scripts(cls, files: Mapping[str, bytes]) -> "Manifest":
        return cls(scripts={name: meaning_digest(code, name) for name, code in files.items() if name.endswith(".py")})

    def content(self) -> bytes:
        return json_text(asdict(self)).encode()


def workspace_files() -> dict[str, bytes]:
    """The template, the means to install this very recaffe, and last the manifest of them."""
    name, archive = wheel()
    requirements = (
        "# The recaffe that this workspace was written for. Install it from this folder, with\n"
        f"# {INSTALL}.\n./{FOLDER}/{name}[all]\n"
    )
    files = {**template(), REQUIREMENTS: requirements.encode()}
    manifest = Manifest.of_scripts(files)
    manifest.files, manifest.written_by = {name: text_digest(text) for name, text in files.items()}, installed()
    return {f"{FOLDER}/{name}": archive, **files, MANIFEST: manifest.content()}


def check_workspace(root: Path) -> None:
    if not (root / MANIFEST).exists() or (layout := Manifest.read(root).layout) < LAYOUT:
        raise ConfigError(UPGRADE)
    if layout > LAYOUT:
        raise ConfigError(f"This workspace is from a later recaffe. Install that one with {INSTALL}.")


def tell_of_other_build(root: Path) -> None:
    theirs = Manifest.read(root).written_by
    if theirs and theirs.get("build") != installed()["build"]:
        had, have = (f"{facts.get('recaffe')} (build {facts.get('build')})" for facts in (theirs, installed()))
        print(
            f"recaffe: warning: this workspace is for recaffe {had}, and you have {have}. {INSTALL} installs the "
            "workspace's; `recaffe upgrade` brings the workspace to yours.",
            file=sys.stderr,
        )


def write_repositorys() -> None:
    """For `make manifest`."""
    write_bytes(template_root() / MANIFEST, Manifest.of_scripts(template()).content())
