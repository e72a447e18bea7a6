"""What a training run keeps in its folder, so that it can go on after any interruption."""

import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from recaffe.errors import FormatError, ReadError, RecaffeError
from recaffe.formats.files import content_digest, link_or_copy, read_bytes, read_json, write_json, write_text
from recaffe.formats.solver_state import read_solver_state
from recaffe.formats.weights import read_weights
from recaffe.segmentation.model_folder import CHECKPOINTS, SNAPSHOTS, WEIGHTS
from recaffe.solver.monitor import Monitor
from recaffe.solver.snapshots import iteration_of, snapshot_paths, states_in
from recaffe.solver.solver import Solver

Row = dict[str, float]


@dataclass
class Record:
    """The run so far. It is saved beside each snapshot."""

    curves: list[Row] = field(default_factory=list)
    val: list[Row] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """The window of the smoothed loss."""
    best_from: int = 0
    """The models of earlier iterations cannot be the best, because they were lost."""

    def best_iteration(self, by: float = math.inf) -> int | None:
        """Of the scorings up to that iteration, the one with the highest mean IU; of equals, the last."""
        rows = [row for row in reversed(self.val) if self.best_from <= row["iteration"] <= by]
        return int(max(rows, key=lambda row: row["mean_iu"])["iteration"]) if rows else None

    def scorings_since_best(self) -> int:
        """One that merely equals the best is no improvement."""
        scores = [row["mean_iu"] for row in self.val]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0


class Checkpoints(Monitor):
    """Keeps the latest snapshots, and the best model so far as the weights of the model folder `out`."""

    def __init__(self, solver: Solver, out: Path, keep: int) -> None:
        self.solver, self.out, self.keep = solver, out, keep
        self.folder = out / CHECKPOINTS
        self.record = Record()

    def resume(self) -> bool:
        """Restores the newest snapshot that is whole, with its best model if any has that, and deletes nothing."""
        without_best = []
        for state in states_in(self.folder):
            if (record := self._whole_record(state)) is None:
                continue
            if record.best_iteration() is None or self._is_whole(self.best_path(record)):
                self._restore(state, record)
                return True
            without_best.append((state, record))
        if not without_best:
            return False
        state, record = without_best[0]
        record.best_from = iteration_of(state)
        record.val = [row for row in record.val if row["iteration"] < record.best_from]
        print(f"The best model will be chosen among the iterations from {record.best_from} on.")
        self._restore(state, record)
        return True

    def saving(self, kind: str, path: Path) -> None:
        if kind == "weights":
            self.record.losses = list(self.solver.losses.values())
            write_json(path.with_suffix(".json"), asdict(self.record))

    def saved(self, kind: str = "model") -> None:
        """Seals this iteration's new `model` or `best` files, and removes those that no kept snapshot needs."""
        states = states_in(self.folder)
        kept = [iteration_of(state) for state in states if iteration_of(state) <= self.solver.iter][: self.keep]
        # A snapshot is written before its iteration is scored, and so names the best model until then.
        best = {self.record.best_iteration(by) for by in [*kept, *(each - 1 for each in kept), self.solver.iter]}
        for path in list(self.folder.glob(f"{kind}_iter_{self.solver.iter}.*")):
            with path.open("r+b") as file:  # A power cut must not take the new files as well as the old.
                os.fsync(file.fileno())
            if path.suffix in (".caffemodel", ".solverstate"):
                write_text(_digest_path(path), content_digest(path))
        self._show_best()
        # States first, so that none is ever left without its weights.
        for path in [*states, *self.folder.glob("*_iter_*")]:
            is_partial = path.name.startswith(".")
            wanted = best if path.name.startswith("best") else kept
            if is_partial or (iteration_of(path) not in wanted and iteration_of(path) < self.solver.iter):
                path.unlink(missing_ok=True)

    def best_path(self, record: Record | None = None) -> Path:
        return self.folder / f"best_iter_{(record or self.record).best_iteration()}.caffemodel"

    def hand_over(self) -> None:
        """Makes the best model and the last snapshot part of the model folder."""
        self._check_weights(self.best_path())
        self._show_best()
        for path in snapshot_paths(self.solver.param, self.solver.iter):
            link_or_copy(path, self.out / SNAPSHOTS / path.name)

    def _show_best(self) -> None:
        """Before the first scoring, the latest snapshot stands in."""
        latest = snapshot_paths(self.solver.param, self.solver.iter)[0]
        link_or_copy(latest if self.record.best_iteration() is None else self.best_path(), self.out / WEIGHTS)

    def _restore(self, state: Path, record: Record) -> None:
        self.solver.restore(state)
        self.record = record
        self.solver.losses.refill(record.losses)
        self._show_best()

    def _whole_record(self, state: Path) -> Record | None:
        """None if the snapshot is damaged, which is then set aside."""
        try:
            record = Record(**read_json(state.with_suffix(".json")))
            self.solver.updater.check_history(read_solver_state(state).history)
            self._check_weights(state.with_suffix(".caffemodel"))
            _check_digest(state)
        except ReadError:
            raise
        except RecaffeError as error:
            aside = self.folder / "damaged"
            print(f"The snapshot of iteration {iteration_of(state)} is damaged, and goes to {aside}. {error}")
            aside.mkdir(exist_ok=True)
            for path in self.folder.glob(f"{state.stem}.*"):
                path.replace(aside / path.name)
            return None
        return record

    def _is_whole(self, best: Path) -> bool:
        try:
            self._check_weights(best)
        except ReadError:
            raise
        except FormatError:
            print(f"The best model so far is missing or damaged: {best}")
            return False
        return True

    def _check_weights(self, path: Path) -> None:
        """A file that ends between two layers is still a caffemodel."""
        found = read_weights(path)
        if any(layer.name not in found for layer in self.solver.net.layers if layer.blobs):
            raise FormatError(f"{path} is cut short. Run the same command again, to go on without it.")
        _check_digest(path)


def _check_digest(path: Path) -> None:
    """Damage among the numbers shows in no other way. A kill may have left a whole file without its digest."""
    if _digest_path(path).exists() and read_bytes(_digest_path(path)) not in (b"", content_digest(path).encode()):
        raise FormatError(f"{path} has changed since it was written. Run the same command again, to go on without it.")


def _digest_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-sha256")
