"""Decoded images, kept so that a crop costs the same whatever its image's size."""

import mmap
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

Sample = tuple[np.ndarray, np.ndarray]

DISK_SHARE = 32
"""The disk may hold this many times as much as the memory."""


class Cache:
    """Keeps what comes first, in memory and then on the disk of `folder`. Nothing is evicted: with images in random
    order, that would gain nothing. Safe to share between threads."""

    def __init__(self, memory_bytes: int, folder: Path) -> None:
        self._samples: dict[int, Sample] = {}
        self._room = memory_bytes
        self._disk = _MappedFile(folder, DISK_SHARE * memory_bytes)
        self._lock, self._disk_lock = threading.Lock(), threading.Lock()

    def get(self, index: int) -> Sample | None:
        return self._samples.get(index)

    def offer(self, index: int, sample: Sample, is_worth_the_disk: bool) -> None:
        size = sum(array.nbytes for array in sample)
        with self._lock:
            if index in self._samples:
                return
            if size <= self._room:
                self._room -= size
                self._samples[index] = sample
                return
        if is_worth_the_disk:
            # On a disk that is full or read-only, the image is just decoded again.
            with self._disk_lock, suppress(OSError):
                if index not in self._samples and self._disk.has_room(size):
                    self._samples[index] = self._disk.stored(sample[0]), self._disk.stored(sample[1])


class _MappedFile:
    """It has no name, so it goes with the process, however that ends. It leaves half of the free space alone."""

    def __init__(self, folder: Path, most: int) -> None:
        self._folder, self._most, self._used = folder, most, 0

    @cached_property
    def _reserve(self) -> int:
        return shutil.disk_usage(self._folder).free // 2

    @property
    def _capacity(self) -> int:
        return min(self._most, self._reserve)

    @cached_property
    def _opened(self) -> tuple[IO[bytes], mmap.mmap]:
        file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.truncate(self._capacity)
        return file, mmap.mmap(file.fileno(), self._capacity, access=mmap.ACCESS_READ)

    def has_room(self, size: int) -> bool:
        is_allowed = self._used + size + 2 * mmap.PAGESIZE <= self._capacity
        return is_allowed and shutil.disk_usage(self._folder).free - size >= self._reserve

    def stored(self, array: np.ndarray) -> np.ndarray:
        (file, mapped), start = self._opened, self._used
        self._used += -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        # Not through the map, where a full disk would kill the process.
        file.seek(start)
        file.write(np.ascontiguousarray(array).data)
        file.flush()
        return np.ndarray(array.shape, array.dtype, mapped, start)
