"""MATLAB's .mat files, of any version."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np

from recaffe.errors import FormatError
from recaffe.formats.files import PathLike, read_bytes


def read_matrices(path: PathLike) -> dict[str, np.ndarray]:
    """Also those in structs and cells, under names such as `GTcls.Segmentation` or `groundTruth.1.Segmentation`."""
    import h5py
    from scipy.io import loadmat

    content = read_bytes(path)
    try:
        if not content.startswith(b"MATLAB 7.3"):
            return dict(_below("", loadmat(BytesIO(content), simplify_cells=True)))
        with h5py.File(BytesIO(content)) as file:  # It has the axes in reverse.
            return {name: array.T for name, array in _below("", file)}
    except Exception:  # Neither reader has an error type of its own.
        raise FormatError(f"{path} is damaged, or is no MATLAB file. Get it again.") from None


def read_matrix(path: PathLike, name: str) -> np.ndarray:
    if (matrix := read_matrices(path).get(name)) is None:
        raise FormatError(f"{path} holds no {name}. Get the file again.")
    return matrix


def _below(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if hasattr(value, "items") or isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for key, inner in value.items() if hasattr(value, "items") else enumerate(value, start=1):
            yield from _below(f"{name}.{key}".lstrip("."), inner)
    elif getattr(value, "ndim", 0) == 2 and value.dtype.kind in "biuf":
        yield name, value.toarray() if hasattr(value, "toarray") else np.asarray(value)
