"""What is logged, kept on disk until MLflow has it. Each stretch of a run, such as a stage, has an outbox."""

import json
import os
import re
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from recaffe.data.overlays import write_picture
from recaffe.errors import OutputError
from recaffe.formats.files import link_or_copy, output_folder, read_json, write_json, write_text
from recaffe.formats.tables import write_table
from recaffe.segmentation.model_folder import is_model, link_essentials
from recaffe.segmentation.tracker import Tracker
from recaffe.workflow.tracking.rescoring import Scoring

COVER = "cover.json"
MODEL_NOTE = "note.json"


@dataclass(frozen=True)
class RunName:
    key: str
    """Ours, which a run has before any server has heard of it."""
    id: str | None = None
    """MLflow's."""

    @classmethod
    def new(cls) -> "RunName":
        return cls(uuid.uuid4().hex)


@dataclass
class Cover:
    """All about the run that is neither a metric nor a file."""

    run: RunName
    title: str
    server: str | None
    """A digest of MLFLOW_TRACKING_URI, which may hold a password; None for the workspace's own database."""
    experiment: str
    started: int
    parent: RunName | None = None
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    first_tags: dict[str, str] = field(default_factory=dict)
    """These say where the run began, so a later stretch leaves them alone."""
    last_tags: dict[str, str] = field(default_factory=dict)
    """These say how it came out, and are sent at its end."""
    dataset: tuple[str, str] | None = None
    """Its name and digest."""
    scoring: Scoring | None = None
    """Set for the score stage, whose run depends on what it finds."""
    is_open: bool = False
    """MLflow has all of the above."""
    status: str = "KILLED"
    """The one to end in. A process that is killed cannot say so."""
    error: str = ""
    ended: int | None = None


class Outbox(Tracker):
    """Any process can fill it. The one that holds its lock empties it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.metrics, self.files = folder, folder / "metrics", folder / "files"
        self.model = folder / "model"
        self.lock = FileLock(folder.with_suffix(".lock"), thread_local=False)
        self._names: dict[str, str] = {}
        self._is_writable = True

    def read_cover(self) -> Cover:
        facts = read_json(self.folder / COVER)
        run, parent, scoring = facts.pop("run"), facts.pop("parent"), facts.pop("scoring", None)
        return Cover(
            RunName(**run), parent=parent and RunName(**parent), scoring=scoring and Scoring(**scoring), **facts
        )

    def write_cover(self, cover: Cover) -> None:
        with self._tolerating_full_disk():
            write_json(self.folder / COVER, asdict(cover))

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        rows = [(self._valid_name(key), float(value), now(), step) for key, value in metrics.items()]
        with self._tolerating_full_disk():
            write_text(self.metrics / f"{unique_name()}.json", json.dumps(rows))

    def log_image(self, key: str, rgb: np.ndarray, step: int) -> None:
        # As a plain file: MLflow's chart of an image series hides the image under a list of all the run's params.
        name = self._valid_name(key).replace("/", "_")
        with self._tolerating_full_disk():
            write_picture(self.files / "pictures" / f"{name}_{step:06}.png", rgb)

    def log_table(self, key: str, rows: Sequence[Mapping[str, object]]) -> None:
        with self._tolerating_full_disk():
            write_table(self.files / f"{self._valid_name(key).replace('/', '_')}.csv", rows)

    def log_model(self, model: Path, iteration: int, prediction: Mapping[str, Any]) -> None:
        """A user's own train script may write less than a model folder, and then there is nothing to log."""
        if is_model(model):
            with self._tolerating_full_disk(), output_folder(self.model) as folder:
                link_essentials(model, folder)
                write_json(folder / MODEL_NOTE, {"iteration": iteration, "prediction": prediction})

    def log_file(self, path: Path) -> None:
        with self._tolerating_full_disk():
            link_or_copy(path, self.files / path.name)

    def log_text(self, file_name: str, text: str) -> None:
        with self._tolerating_full_disk():
            write_text(self.files / file_name, text)

    @contextmanager
    def _tolerating_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OutputError as error:
            if self._is_writable:
                warn(f"MLflow's record will have gaps. {error}")
            self._is_writable = False

    def _valid_name(self, key: str) -> str:
        """MLflow takes few characters, and only what is a normal path. Keys that differ keep names that differ."""
        if key not in self._names:
            parts = re.sub(r"[^\w\-.: /]", "_", key)[:240].split("/")
            name, taken = "/".join(part if part.strip(".") else "_" for part in parts), set(self._names.values())
            while name in taken:
                name += "_"
            self._names[key] = name
        return self._names[key]


def outboxes_folder(project: Path) -> Path:
    return project / "scratch" / "outbox"


def unique_name() -> str:
    """Later ones sort last."""
    return f"{time.time_ns():020}-{os.getpid()}-{uuid.uuid4().hex[:4]}"


def now() -> int:
    """In milliseconds, as MLflow counts."""
    return time.time_ns() // 10**6


def warn(message: str) -> None:
    print(f"recaffe: warning: {message}", file=sys.stderr)
