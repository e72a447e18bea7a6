"""Opening HDF5 files with clear errors. h5py is imported only when one is met."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.errors import FormatError, OutputError
from recaffe.formats.blobs import MAX_BLOB_SIZE
from recaffe.formats.files import PathLike, output_file
from recaffe.formats.kinds import first_bytes


def is_named_hdf5(path: PathLike) -> bool:
    return os.fspath(path).endswith(".h5")


@contextmanager
def reading(path: PathLike, wanted: str) -> Iterator[Any]:
    """Yields the h5py file. An entry that is missing, damaged or of another kind means that it is not `wanted`."""
    import h5py

    first_bytes(path, wanted)
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise FormatError(f"{path} is damaged, or is not {wanted} ({error}). Check the path and the file.") from None


@contextmanager
def writing(path: PathLike, extend: bool = False) -> Iterator[Any]:
    """Yields a new h5py file, which appears whole or not at all; or with `extend`, the one that is there."""
    import h5py

    with nullcontext(Path(path)) if extend else output_file(path) as target:
        try:
            # Through a Python file, a full disk is an OSError; HDF5's own driver can crash as it closes.
            with target.open("r+b" if extend else "w+b") as stream, h5py.File(stream, "r+" if extend else "w") as file:
                yield file
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise OutputError(f"Cannot write {path} ({error}). Check the path and the free space.") from None


def append(file: Any, name: str, rows: np.ndarray) -> None:
    if name not in file:
        file.create_dataset(name, (0, *rows.shape[1:]), rows.dtype, maxshape=(None, *rows.shape[1:]))
    dataset, start = file[name], len(file[name])
    if dataset.shape[1:] != rows.shape[1:]:
        raise ValueError(f"{name} has rows of {dataset.shape[1:]}, and the new ones are {rows.shape[1:]}")
    dataset.resize(start + len(rows), axis=0)
    dataset[start:] = rows


def read_floats(dataset: Any) -> np.ndarray:
    if dataset.size > MAX_BLOB_SIZE:  # A small file can declare any size.
        raise FormatError(
            f"{dataset.file.filename}: {dataset.name} has over {MAX_BLOB_SIZE:,} values, which is the limit. "
            "Spread it over several files."
        )
    return np.asarray(dataset[()], np.float32)
