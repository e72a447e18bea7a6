"""Where a workspace keeps its own things, and where the user's files lie on this machine."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from recaffe.data.sources.layouts import first_missing, places_of
from recaffe.errors import ConfigError, located
from recaffe.formats.files import read_text
from recaffe.segmentation.config import HUB_PREFIX, file_and_name
from recaffe.segmentation.model_folder import WEIGHTS
from recaffe.workflow.config import Config, explained

LOCAL = "local.yaml"
_LOCAL_HEADER = "# Where files lie on this machine: a path of the config, then its place here. Git ignores this file.\n"


def local_text(elsewhere: dict[str, str]) -> str:
    return _LOCAL_HEADER + yaml.safe_dump(elsewhere, allow_unicode=True, width=2**16)


class Places:
    def __init__(self, root: Path) -> None:
        self.root = root
        """The workspace, or the copy of it that `dvc exp run --temp` or `--queue` made."""
        project = Path(os.environ.get("DVC_ROOT", root)).resolve()
        self.project = project if root.is_relative_to(project / ".dvc") else root
        """The workspace itself."""
        self.artifacts, self.scratch = root / "artifacts", self.project / "scratch"
        self.digest_cache = self.scratch / "digests"

    def lock(self, name: str) -> FileLock:
        return FileLock(self.scratch / "locks" / f"{name}.lock")

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        lock = self.lock(name)
        try:
            lock.acquire(timeout=2)
        except Timeout:
            print(f"Waiting for another process, which is working on {name}", flush=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def is_passing(self, path: Path) -> bool:
        """Whether it lies where the next run may replace it, or the user is free to delete it."""
        folders = self.scratch, self.artifacts, self.project / "artifacts"
        return any(_normal(path).is_relative_to(folder) for folder in folders)

    def placed(self, config: Config) -> Config:
        """With absolute paths."""
        config = deepcopy(config)
        dataset, model = config.dataset, config.model
        if dataset.layout == "own":  # Images and masks may lie apart.
            dataset.images, *dataset.masks = (
                str(self.elsewhere.get(Path(dataset.root, part), part)) for part in (dataset.images, *dataset.masks)
            )
        if dataset.format.endswith(".py"):
            dataset.format = str(self.locate(dataset.format))
        for key, parts in places_of(dataset).items():
            setattr(dataset, key, str(self.locate(getattr(dataset, key), parts)))
        for key in "weights", "prototxt":
            if (path := getattr(model, key)) and not path.startswith(HUB_PREFIX):
                setattr(model, key, str(self.locate(path)))
        if model.weights and Path(model.weights).is_dir():
            model.weights = str(Path(model.weights, WEIGHTS))
        for key, address in config.functions().items():
            file, name = file_and_name(key, address)
            getattr(config, key.partition(".")[0]).function = f"{self.locate(file)}:{name}"
        return config

    def locate(self, written: str, parts: Sequence[str] = (".",)) -> Path:
        """DVC's copy of a workspace has what Git and DVC track, as it was when queued. The rest is in the real one."""
        path = Path(written)
        for folder in path, *path.parents:
            if folder in self.elsewhere:
                return self.elsewhere[folder] / path.relative_to(folder)
        path = path.expanduser()
        is_copied = self.root != self.project and not first_missing(self.root / path, parts)
        return (self.root if is_copied else self.project) / path

    @cached_property
    def elsewhere(self) -> dict[Path, Path]:
        """What local.yaml says."""
        if not (self.project / LOCAL).exists():
            return {}
        text = read_text(self.project / LOCAL)
        with located(LOCAL), explained():
            lines = yaml.load(text, yaml.BaseLoader) or {}
            if not isinstance(lines, dict) or not all(place and isinstance(place, str) for place in lines.values()):
                raise ConfigError("Write a path and its place here on each line, such as `data/own: /mnt/photos`.")
        return {Path(path): self.project / Path(place).expanduser() for path, place in lines.items()}


def shown(path: Path) -> str:
    """As a user would type it, who may not be where DVC's copy of the workspace is."""
    return os.path.relpath(path) if _normal(path.absolute()).is_relative_to(Path.cwd()) else str(path)


def _normal(path: Path) -> Path:
    """Without following links, which DVC may have made of the files in artifacts/."""
    return Path(os.path.normpath(path))
