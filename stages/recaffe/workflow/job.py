"""One config's way through the stages: finding inputs that match it, and building those that are missing."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from recaffe.errors import AbsentError, ConfigError, DataError, FormatError, listed
from recaffe.formats.files import output_folder, read_json, write_json
from recaffe.segmentation.config import HUB_PREFIX
from recaffe.workflow.code import functions_digest
from recaffe.workflow.config import Config, flattened, typed
from recaffe.workflow.digests import file_digests, folder_digest, value_digest
from recaffe.workflow.pipeline import STAGES
from recaffe.workflow.places import LOCAL, Places
from recaffe.workflow.resolved import Digests, changes_since, read_resolved
from recaffe.workflow.tracking.outbox import RunName

PLACE_KEYS = ("dataset.root", "dataset.voc_root", "model.weights", "model.prototxt")
"""They say where files lie. The files count by their content."""

EDITED = "The code of your loss or augmentation was changed while this ran. Run the same command again."


class Builder(Protocol):
    def code_digest(self, stage: str) -> str | None: ...

    def build(self, job: "Job", stage: str, out: Path) -> None: ...


@dataclass
class Job:
    places: Places
    builder: Builder
    settings: dict[str, Any]
    """The config as Hydra composed it."""
    folder: Path
    """For its own outputs: artifacts/ when tracked."""
    title: str = ""
    """What tells it from the other jobs of its sweep, or from the workspace's usual run."""
    sweep: RunName | None = None
    fingerprints: dict[str, str] = field(default_factory=dict)
    digests: dict[str, Digests] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    """For the stages that cannot run on this machine, what they lack."""
    rank_variables: dict[str, str] = field(default_factory=dict)
    """For the environment of the processes that train it, if there are several."""

    @cached_property
    def values(self) -> dict[str, Any]:
        """The checked config, with paths as the user wrote them."""
        return asdict(self._checked)

    @cached_property
    def config(self) -> Config:
        """With absolute paths."""
        return self.places.placed(self._checked)

    def values_of(self, *stages: str) -> dict[str, Any]:
        """Those that the stages read, under keys such as `solver.base_lr`."""
        return flattened({key: self.values[key] for stage in stages for key in STAGES[stage].keys})

    def digests_of(self, stage: str) -> Digests:
        """The stage's revision, and digests of the user's code and files that it reads."""
        if stage not in self.digests:
            self.digests[stage] = self._current_digests(stage)
        return self.digests[stage]

    def check_functions(self) -> None:
        """Once the user's own have been loaded: that they are the code by which the training is known."""
        named = self.config.functions()
        if named and functions_digest(named, self.places) != self.digests_of("train")["functions"]:
            raise ConfigError(EDITED)

    def fingerprint(self, stage: str) -> str:
        """Of all that decides the stage's output. Inputs count by content, so they are built now if missing."""
        if stage not in self.fingerprints:
            inputs = {name: self.content_digest(self.input(name)) for name in STAGES[stage].inputs}
            self.fingerprints[stage] = value_digest([_placeless(self.values_of(stage)), self.digests_of(stage), inputs])
        return self.fingerprints[stage]

    def content_digest(self, folder: Path) -> str:
        return folder_digest(folder, self.places.digest_cache)

    def input(self, stage: str) -> Path:
        """The stage's output for this config: the job's own, DVC's, or one that jobs share in scratch/."""
        tracked = self.places.artifacts / stage
        if self.config.tracked:
            if not tracked.is_dir():
                raise ConfigError(f"{tracked} is missing. Run `dvc repro`, or `dvc pull`.")
            return tracked
        for folder in self.folder / stage, tracked:
            if self.is_current(stage, folder):
                return folder
        return self._make(stage, self.places.scratch / self._name(stage))

    def run(self, stage: str) -> Path:
        return self._make(stage, self.folder / stage)

    def is_current(self, stage: str, folder: Path) -> bool:
        """Whether the stage made the folder for this config, and nothing has changed it since."""
        try:
            stamp = read_json(folder.with_suffix(".stamp"))
        except FormatError:
            return False
        return stamp.get("fingerprint") == self.fingerprint(stage) and stamp == self._stamp(stage, folder)

    def _make(self, stage: str, folder: Path) -> Path:
        with self.places.locked(self._name(stage)):
            if not self.config.tracked and self.is_current(stage, folder):
                return folder
            if stage in self.absent:
                raise AbsentError(f"{self.absent[stage]} {self._advice(stage)}")
            for leftover in folder.parent.glob(f".{folder.name}.*"):  # Of a killed process.
                shutil.rmtree(leftover, ignore_errors=True)
            with output_folder(folder) as out:
                self.builder.build(self, stage, out)
                if STAGES[stage].sources and (
                    self._current_digests(stage) != self.digests_of(stage) or stage in self.absent
                ):
                    raise DataError(f"Files that {stage} reads were changed while it ran. Run it again.")
            write_json(folder.with_suffix(".stamp"), self._stamp(stage, folder))
        return folder

    def _stamp(self, stage: str, folder: Path) -> dict[str, str]:
        return {"fingerprint": self.fingerprint(stage), "content": self.content_digest(folder)}

    def _current_digests(self, stage: str) -> Digests:
        """Files that are not on this machine count as resolved.yaml has them, as long as the stage need not run."""
        digests: Digests = {"revision": STAGES[stage].revision}
        if code := self.builder.code_digest(stage):
            digests["code"] = code
        if STAGES[stage].calls_functions and (named := self.config.functions()):
            digests["functions"] = functions_digest(named, self.places)
        for kind, source in STAGES[stage].sources.items():
            try:
                if files := source.files(self.config, self.places):
                    digests[kind] = value_digest(file_digests(files, self.places.digest_cache))
            except AbsentError as error:
                if recorded := read_resolved(self.places).get("digests", {}).get(stage, {}).get(kind):
                    digests[kind] = recorded
                if not source.optional:
                    self.absent[stage] = str(error)
                    if not recorded:
                        raise AbsentError(f"{error} {self._advice(stage)}") from None
        if stage in self.absent and (changed := changes_since(self.places, stage, self.values, digests)):
            need = f"The {stage} stage needs it, after a change to {listed(changed)}."
            raise AbsentError(f"{self.absent[stage]} {need} {self._advice(stage)}")
        return digests

    def _advice(self, stage: str) -> str:
        named = (value for key, value in self.values_of(stage).items() if key in PLACE_KEYS and _is_path(value))
        return (
            f"If DVC has it, or what {stage} made of it, run `dvc pull`. If it lies elsewhere on this machine, "
            f"say where in {LOCAL}, as in `{next(named, '.')}: /its/place`."
        )

    def _name(self, stage: str) -> str:
        return f"{stage}-{self.fingerprint(stage)}"

    @cached_property
    def _checked(self) -> Config:
        return typed(self.settings)


def _placeless(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in PLACE_KEYS or not _is_path(value)}


def _is_path(value: str | None) -> bool:
    return bool(value) and not str(value).startswith(HUB_PREFIX)
