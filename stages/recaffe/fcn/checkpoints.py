"""What a training run keeps in its work folder, so that it can go on after any interruption."""

import os
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from recaffe.errors import RecaffeError
from recaffe.formats.files import read_json, write_json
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

    def best_iteration(self, by: float = float("inf")) -> int | None:
        """Of the scorings up to that iteration, the one with the highest mean IU; of equals, the last."""
        rows = [row for row in reversed(self.val) if row["iteration"] <= by]
        return int(max(rows, key=lambda row: row["mean_iu"])["iteration"]) if rows else None


class Checkpoints(Monitor):
    def __init__(self, solver: Solver, folder: Path, keep: int) -> None:
        self.solver, self.folder, self.keep = solver, folder, keep
        self.record = Record()

    def resume(self) -> bool:
        """Restores the newest snapshot that is whole, if there is one."""
        for state in states_in(self.folder):
            try:
                record = Record(**read_json(state.with_suffix(".json")))
                self.solver.restore(state)
            except RecaffeError as error:
                print(f"Passing over a damaged snapshot. {error}")
                state.unlink()
                continue
            self.record = record
            self.solver.losses.refill(record.losses)
            return True
        return False

    def saving(self, kind: str, path: Path) -> None:
        if kind == "weights":
            self.record.losses = list(self.solver.losses.values())
            write_json(path.with_suffix(".json"), asdict(self.record))

    def saved(self) -> None:
        """Removes older snapshots, and the best models that no remaining snapshot could go back to."""
        kept = [iteration_of(state) for state in states_in(self.folder)[: self.keep]]
        best = {self.record.best_iteration(by) for by in [*kept, self.solver.iter]}
        # States first, so that none is ever left without its weights.
        for path in [*states_in(self.folder), *self.folder.glob("*_iter_*")]:
            is_partial = path.name.startswith(".")
            wanted = best if path.name.startswith("best") else kept
            if is_partial or iteration_of(path) not in wanted:
                path.unlink(missing_ok=True)

    def best_path(self) -> Path:
        return self.folder / f"best_iter_{self.record.best_iteration()}.caffemodel"

    def hand_over(self, model: Path, snapshots: Path) -> None:
        """Puts the best model and the last snapshot in the output, and leaves the work folder able to resume."""
        snapshots.mkdir()
        copies = {path: snapshots / path.name for path in snapshot_paths(self.solver.param, self.solver.iter)}
        for source, target in {self.best_path(): model, **copies}.items():
            try:
                os.link(source, target)
            except OSError:  # Another file system, or one without links.
                shutil.copyfile(source, target)
