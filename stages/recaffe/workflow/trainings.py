"""Every training of a workspace, finished or not, in scratch/trainings. Whoever asks finds it by its identity."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import Timeout

from recaffe.errors import ConfigError, FormatError, ReadError
from recaffe.formats.files import link_or_copy, output_folder, read_json, write_json
from recaffe.segmentation.model_folder import CHECKPOINTS, SNAPSHOTS, WEIGHTS
from recaffe.workflow.digests import file_digests, files_in, value_digest
from recaffe.workflow.identity import Identity
from recaffe.workflow.places import Places, shown
from recaffe.workflow.tracking.outbox import RunName

RECORD = "run.json"
MOST_SET_ASIDE_SHOWN = 3


@dataclass
class Training:
    """A model folder, and its record."""

    folder: Path
    identity: Identity
    run: RunName
    sweep: str | None = None
    """The key of the MLflow run of the sweep that it was trained in."""
    scoring: str | None = None
    """A digest of how the job that trained it scores."""
    files: dict[str, str] | None = None
    """The digest of each, once it has finished."""

    @classmethod
    def read(cls, folder: Path) -> "Training | None":
        """None where there is no record, or one that says nothing of the training."""
        try:
            record = read_json(folder / RECORD)
            run, identity = RunName(record.pop("run_key"), record.pop("mlflow_run")), Identity(**record.pop("identity"))
            return cls(folder, identity, run, **record)
        except ReadError:
            raise
        except (FormatError, KeyError, TypeError):
            return None

    def save(self) -> None:
        facts = {"identity": asdict(self.identity), "sweep": self.sweep, "scoring": self.scoring, "files": self.files}
        write_json(self.folder / RECORD, {"mlflow_run": self.run.id, "run_key": self.run.key, **facts})

    def contents(self) -> dict[str, Path]:
        """The files that make up the result."""
        files = files_in(self.folder)
        return {
            name: path
            for name, path in files.items()
            if name != RECORD and not name.startswith(f"{CHECKPOINTS}/") and not path.name.startswith(".")
        }

    def finish(self, cache: Path) -> None:
        self.files = file_digests(self.contents(), cache)
        self.save()
        shutil.rmtree(self.folder / CHECKPOINTS, ignore_errors=True)

    def is_whole(self, cache: Path) -> bool:
        """Whether it has finished, and is still as it was then. It can do without its snapshots."""
        found = file_digests(self.contents(), cache)
        return self.files is not None and all(
            found.get(name, digest if name.startswith(f"{SNAPSHOTS}/") else None) == digest
            for name, digest in self.files.items()
        )

    def copied_to(self, folder: Path) -> "Training":
        for name, path in self.contents().items():
            link_or_copy(path, folder / name)
        return replace(self, folder=folder)


class Trainings:
    def __init__(self, places: Places) -> None:
        self._places, self._cache = places, places.digest_cache
        self.folder = places.scratch / "trainings"

    def __iter__(self) -> Iterator[Training]:
        """Those whose record was saved last come first."""
        records = sorted(self.folder.glob(f"[!.]*/{RECORD}"), key=lambda path: -path.stat().st_mtime_ns)
        return filter(None, (Training.read(path.parent) for path in records))

    @contextmanager
    def claimed(self, wanted: Identity) -> Iterator[Training]:
        """The finished training with that identity, or else the one to go on with. It is locked meanwhile."""
        self.keep_tracked()
        while True:
            with self._places.locked("trainings"):
                folder = (self._find(wanted) or self._begin(wanted)).folder
            with self._places.locked(f"training-{folder.name}"):
                training = Training.read(folder)  # Another process may have finished it, or set it aside.
                if training and (training.files is None or training.is_whole(self._cache)):
                    yield training
                    return
                if training:
                    self._set_aside(training)

    def has_finished(self, wanted: Identity) -> bool:
        self.keep_tracked()
        return (found := self._find(wanted)) is not None and found.is_whole(self._cache)

    def keep_tracked(self) -> None:
        """DVC deletes artifacts/train before it runs the stage, and a model that was pulled has no other copy here."""
        folder = self._places.artifacts / "train"
        if tracked := Training.read(folder):
            if tracked.is_whole(self._cache):
                self.keep(tracked)
        elif (folder / WEIGHTS).is_file() and not self.has_weights(folder / WEIGHTS):
            raise ConfigError(
                f"The model in {shown(folder)} is from an earlier recaffe. Run `recaffe upgrade`, which keeps it."
            )

    def keep(self, finished: Training) -> None:
        """Makes it the first choice for its identity."""
        weights = (finished.files or {}).get(WEIGHTS)
        with self._places.locked("trainings"):
            for kept in self:
                is_same = kept.run.key == finished.run.key and (kept.files or {}).get(WEIGHTS) == weights
                if is_same and kept.is_whole(self._cache):
                    replace(kept, identity=kept.identity.answering(finished.identity)).save()
                    return
            with output_folder(self.folder / value_digest([finished.run.key, weights])) as folder:
                finished.copied_to(folder).save()

    def has_weights(self, weights: Path) -> bool:
        digest = file_digests({WEIGHTS: weights}, self._cache)[WEIGHTS]
        return any((kept.files or {}).get(WEIGHTS) == digest for kept in self)

    def _find(self, wanted: Identity) -> Training | None:
        found = [training for training in self if not training.identity.differences(wanted)]
        return min(found, key=lambda training: training.files is None, default=None)

    def _begin(self, wanted: Identity) -> Training:
        for training in [each for each in self if self._is_waiting(each)][:MOST_SET_ASIDE_SHOWN]:
            print(
                f"An unfinished training differs in {', '.join(training.identity.causes(wanted))}, so this one starts "
                f"afresh. Its snapshots stay in {shown(training.folder)}, and its own settings resume it."
            )
        folder = self.folder / wanted.digest
        while Training.read(folder):  # One that began like this, and went on with other hardware.
            folder = self.folder / value_digest(folder.name)
        training = Training(folder, wanted, RunName.new())
        training.save()
        return training

    def _is_waiting(self, training: Training) -> bool:
        """Unfinished, with something to resume from, and not running."""
        if training.files is None and any((training.folder / CHECKPOINTS).glob("*.solverstate")):
            with suppress(Timeout), self._places.lock(f"training-{training.folder.name}").acquire(timeout=0):
                return True
        return False

    def _set_aside(self, training: Training) -> None:
        aside = self._places.scratch / "damaged" / f"{training.folder.name}-{RunName.new().key[:6]}"
        aside.parent.mkdir(exist_ok=True)
        with self._places.locked("trainings"):
            training.folder.rename(aside)
        print(f"The model that these settings gave has been damaged or changed since. It is now in {shown(aside)}.")
