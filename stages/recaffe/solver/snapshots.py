"""Where a snapshot's two files are."""

import os
import re
from pathlib import Path

from recaffe.errors import FormatError, OutputError
from recaffe.formats import schema
from recaffe.formats.files import PathLike


def snapshot_paths(param: schema.SolverParameter, iteration: int) -> tuple[Path, Path]:
    """The caffemodel's, and the solverstate's."""
    stem = f"{param.snapshot_prefix}_iter_{iteration}"
    suffix = ".h5" if param.snapshot_format == schema.SolverParameter.HDF5 else ""
    return Path(f"{stem}.caffemodel{suffix}"), Path(f"{stem}.solverstate{suffix}")


def check_writable(path: Path) -> None:
    """A missing folder is no fault, because writing makes it."""
    existing = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise OutputError(
            f"Cannot write snapshots such as {path}: {existing} is not a writable folder. Change snapshot_prefix."
        )


def weights_of(state_path: PathLike, learned_net: str) -> Path:
    """The caffemodel that goes with a solverstate. The one beside it comes first, so a pair may be moved or renamed."""
    state_path = Path(state_path)
    namesake = state_path.with_name(re.sub(r"\.solverstate(?=(\.h5)?$)", ".caffemodel", state_path.name))
    for candidate in namesake, state_path.parent / Path(learned_net).name, Path(learned_net):
        if candidate != state_path and candidate.is_file():
            return candidate
    raise FormatError(f'{state_path} goes with the weights "{learned_net}", which are missing. Put them beside it.')


def states_in(folder: Path) -> list[Path]:
    """The folder's solverstates, newest first."""
    return sorted(folder.glob("[!.]*_iter_*.solverstate"), key=iteration_of, reverse=True)


def iteration_of(path: Path) -> int:
    return int(path.stem.rpartition("_iter_")[2])
