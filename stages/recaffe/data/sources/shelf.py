"""Arrays that were costly to make, kept in a temporary file until they are needed again."""

import os
import tempfile
import weakref
import zlib
from collections.abc import Callable
from threading import Lock

import numpy as np


class Shelf:
    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # With no last write, which a full disk would refuse.

    def put(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        """Returns what gets it back."""
        content, dtype, shape = zlib.compress(np.ascontiguousarray(array).data, 1), array.dtype, array.shape
        with self._lock:
            start, length = self._file.seek(0, os.SEEK_END), self._file.write(content)

        def get() -> np.ndarray:
            with self._lock:
                self._file.seek(start)
                stored = self._file.read(length)
            return np.frombuffer(zlib.decompress(stored), dtype).reshape(shape)

        return get
