"""How each job of a sweep ended. Jobs may run in other processes, so they leave it in a file."""

from dataclasses import asdict, dataclass
from pathlib import Path

from recaffe.formats.files import read_json, write_json

REPEAT_KEYS = ("seed", "fold")
"""Jobs that differ only in these are runs of one setting."""

_FOLDER = "outcomes"


@dataclass
class Outcome:
    job: int
    """Hydra's number for it. The runs of one of Optuna's trials share theirs."""
    overrides: list[str]
    """Those that make its setting: all but the seed and the fold."""
    title: str = ""
    """What tells that setting from the others."""
    seed: int = 1
    fold: int = 0
    folds: int = 0
    link: int = 0
    """How many models of a chain came before it."""
    score: float | None = None
    failure: str | None = None
    images: str | None = None
    """A digest of what the setting is scored on, over all its folds. None if the job failed before that was known."""
    recipe: str | None = None
    """A digest of the values that it was trained with."""
    start: dict[str, str] | None = None
    """If its starting weights will not stay where they are: the file, and a lasting folder for it."""

    def save(self, sweep_folder: Path, turn: int) -> None:
        write_json(sweep_folder / _FOLDER / f"{self.job:06}-{turn:06}.json", asdict(self))


def read_outcomes(sweep_folder: Path) -> list[Outcome]:
    """In the order of the jobs."""
    return [Outcome(**read_json(path)) for path in _files(sweep_folder)]


def forget_outcomes(sweep_folder: Path) -> None:
    for path in _files(sweep_folder):
        path.unlink()


def _files(sweep_folder: Path) -> list[Path]:
    return sorted(sweep_folder.glob(f"{_FOLDER}/[!.]*.json"))
