"""One config's way through the stages: finding inputs that match it, and building those that are missing."""

import hashlib
import os
import runpy
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recaffe.errors import ConfigError, DataError, FormatError
from recaffe.fcn.config import HUB_PREFIX
from recaffe.formats.files import output_folder, read_bytes, read_json, read_text, write_json
from recaffe.workflow.config import Config, typed
from recaffe.workflow.digests import files_digest, folder_digest, value_digest
from recaffe.workflow.imports import code_digest
from recaffe.workflow.pipeline import STAGES

# A sweep goes on with the code that it has loaded, so a later edit must not enter its fingerprints.
_loaded_code_digest = cache(code_digest)


def project_of(root: Path) -> Path:
    """The workspace itself, or the real one when `root` is the copy that `dvc exp run --temp` or `--queue` made."""
    project = Path(os.environ.get("DVC_ROOT", root)).resolve()
    return project if root.is_relative_to(project / ".dvc") else root


@contextmanager
def locked(project: Path, name: str) -> Iterator[None]:
    lock = _lock(project, name)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        print(f"Waiting for another process, which is working on {name}", flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _lock(project: Path, name: str) -> FileLock:
    return FileLock(project / "scratch" / "locks" / f"{name}.lock")


@dataclass
class Job:
    root: Path
    """The workspace."""
    settings: dict[str, Any]
    """The config as Hydra composed it."""
    folder: Path
    """For its own outputs: artifacts/ when tracked."""
    title: str = ""
    """What tells it from the other jobs of its sweep."""
    parent_run: str | None = None
    fingerprints: dict[str, str] = field(default_factory=dict)
    digests: dict[str, dict[str, str]] = field(default_factory=dict)

    @cached_property
    def project(self) -> Path:
        return project_of(self.root)

    @cached_property
    def values(self) -> dict[str, Any]:
        """The checked config, with paths as the user wrote them."""
        return asdict(self._checked)

    @cached_property
    def config(self) -> Config:
        """With absolute paths. DVC's copy of a workspace lacks what Git ignores, so that is read from the real one."""
        config = deepcopy(self._checked)
        for key in "root", "voc_root":
            if path := getattr(config.dataset, key):
                setattr(config.dataset, key, str(self.project / Path(path).expanduser()))
        for key in "weights", "prototxt":
            if (path := getattr(config.model, key)) and not path.startswith(HUB_PREFIX):
                path = Path(path).expanduser()
                setattr(config.model, key, str((self.root if (self.root / path).exists() else self.project) / path))
        return config

    def digests_of(self, stage: str) -> dict[str, str]:
        """Of the stage's code, and of the user's files that it reads."""
        if stage not in self.digests:
            self.digests[stage] = self._current_digests(stage)
        return self.digests[stage]

    def fingerprint(self, stage: str) -> str:
        """Of all that decides the stage's output. Inputs count by content, so they are built now if missing."""
        if stage not in self.fingerprints:
            values = {key: self.values[key] for key in STAGES[stage].keys}
            inputs = {name: self.content_digest(self.input(name)) for name in STAGES[stage].inputs}
            self.fingerprints[stage] = value_digest([values, self.digests_of(stage), inputs])
        return self.fingerprints[stage]

    def content_digest(self, folder: Path) -> str:
        return folder_digest(folder, self._digest_cache)

    def input(self, stage: str) -> Path:
        """The stage's output for this config: the job's own, DVC's, or one that jobs share in scratch/."""
        tracked = self.root / "artifacts" / stage
        if self.config.tracked:
            if not tracked.is_dir():
                raise ConfigError(f"{tracked} is missing. Run `dvc repro`, or `dvc pull`.")
            return tracked
        for folder in self.folder / stage, tracked:
            if self._is_current(stage, folder):
                return folder
        return self._make(stage, self.project / "scratch" / self._name(stage))

    def run(self, stage: str) -> Path:
        return self._make(stage, self.folder / stage)

    def work(self, fingerprint: str | None = None) -> Path:
        """Where training keeps the snapshots that a rerun with the same fingerprint resumes from."""
        return self.project / "scratch" / f"train-{fingerprint or self.fingerprint('train')}.unfinished"

    def clear_recorded_work(self) -> None:
        """A tracked training keeps its snapshots until DVC has recorded its output, which a rerun would delete."""
        stamp = self.root / "artifacts" / "train.stamp"
        with suppress(FormatError):
            if hashlib.md5(read_bytes(stamp), usedforsecurity=False).hexdigest() in read_text(self.root / "dvc.lock"):
                fingerprint = read_json(stamp)["fingerprint"]
                with suppress(Timeout), _lock(self.project, f"train-{fingerprint}").acquire(timeout=0):
                    shutil.rmtree(self.work(fingerprint), ignore_errors=True)

    def build(self, stage: str, out: Path | None) -> None:
        runpy.run_path(str(self._script(stage)))["build"](self, out)

    def _make(self, stage: str, folder: Path) -> Path:
        with locked(self.project, self._name(stage)):
            if not self.config.tracked and self._is_current(stage, folder):
                return folder
            for leftover in folder.parent.glob(f".{folder.name}.*"):  # Of a killed process.
                shutil.rmtree(leftover, ignore_errors=True)
            with output_folder(folder) as out:
                self.build(stage, out)
                if STAGES[stage].sources and self._current_digests(stage) != self.digests_of(stage):
                    raise DataError(f"Files that {stage} reads were changed while it ran. Run it again.")
            write_json(folder.with_suffix(".stamp"), self._stamp(stage, folder))
            if stage == "train" and not self.config.tracked:
                shutil.rmtree(self.work(), ignore_errors=True)
        return folder

    def _is_current(self, stage: str, folder: Path) -> bool:
        try:
            stamp = read_json(folder.with_suffix(".stamp"))
            return stamp.get("fingerprint") == self.fingerprint(stage) and stamp == self._stamp(stage, folder)
        except FormatError:
            return False

    def _stamp(self, stage: str, folder: Path) -> dict[str, str]:
        return {"fingerprint": self.fingerprint(stage), "content": self.content_digest(folder)}

    def _current_digests(self, stage: str) -> dict[str, str]:
        digests = {"code": _loaded_code_digest(self._script(stage))}
        for kind, sources in STAGES[stage].sources.items():
            if files := sources(self.config):
                digests[kind] = files_digest(files, self._digest_cache)
        return digests

    def _name(self, stage: str) -> str:
        return f"{stage}-{self.fingerprint(stage)}"

    def _script(self, stage: str) -> Path:
        return self.root / "stages" / f"{stage}.py"

    @cached_property
    def _checked(self) -> Config:
        return typed(self.settings)

    @property
    def _digest_cache(self) -> Path:
        return self.project / "scratch" / "digests"
