"""Caffe's record databases: LMDB, and LevelDB where plyvel is installed."""

import os
import shutil
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import Any

import lmdb

from recaffe.errors import ConfigError, FormatError, OutputError, from_extra, suggestion
from recaffe.formats.files import PathLike

BACKENDS = {"lmdb": "data.mdb", "leveldb": "CURRENT"}
"""Each back end, and the file by which its folder is known."""

MAX_KEY_BYTES = 511

# The bytes of data.mdb depend on these two, so they never follow the machine.
_BATCH_BYTES = 8 << 20
_FIRST_MAP_BYTES = 64 << 20

Batch = list[tuple[bytes, bytes]]


class Database(ABC):
    """Records in key order. Safe to share between threads; it closes when the last reference goes."""

    backend: str

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def keys(self) -> list[bytes]:
        with self._reading():
            return self._list_keys()

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> bytes:
        [record] = map(bytes, self.views([index]))
        return record

    def __iter__(self) -> Iterator[bytes]:
        return map(bytes, self.views(range(len(self))))

    def views(self, indices: Iterable[int]) -> Iterator[bytes | memoryview]:
        """Records without a copy. Each is valid only until the next is asked for."""
        with self._reading():
            yield from self._fetch(self.keys[index] for index in indices)

    def place(self, index: int) -> str:
        """Names a record in a message."""
        return f'{self.path}, record "{self.keys[index].decode(errors="replace")}"'

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _library_error(self.backend) as error:
            raise FormatError(f"{self.path} is damaged or unreadable ({error}). Restore it or make it again.") from None

    @abstractmethod
    def _list_keys(self) -> list[bytes]: ...

    @abstractmethod
    def _fetch(self, keys: Iterable[bytes]) -> Iterator[bytes | memoryview]: ...


class _Lmdb(Database):
    backend = "lmdb"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        found = (path / "data.mdb").stat().st_size
        with self._reading():
            # A lock file would change a tracked folder, and nothing writes to a database once it has its name.
            self._environment = lmdb.open(str(path), readonly=True, lock=False)
            needed = (self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"]
        if found < needed:  # Reading past the end of a mapped file kills the process.
            self._environment.close()
            raise FormatError(
                f"{path}: data.mdb is cut short, at {found:,} of {needed:,} bytes. Copy or make it again."
            )

    def _list_keys(self) -> list[bytes]:
        with self._environment.begin() as transaction:
            return list(transaction.cursor().iternext(values=False))

    def _fetch(self, keys: Iterable[bytes]) -> Iterator[Any]:
        with self._environment.begin(buffers=True) as transaction:
            for key in keys:
                yield transaction.get(key)


class _LevelDb(Database):
    backend = "leveldb"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Opening a LevelDB locks it and rewrites its small files, so open copies of those beside links to the tables.
        twin = Path(tempfile.mkdtemp(prefix="recaffe-leveldb-"))
        weakref.finalize(self, shutil.rmtree, twin, ignore_errors=True)
        for file in path.resolve().iterdir():
            if file.suffix in (".ldb", ".sst"):
                (twin / file.name).symlink_to(file)
            elif file.is_file():
                shutil.copyfile(file, twin / file.name)
        with self._reading():
            self._store = from_extra("plyvel", "leveldb").DB(str(twin), paranoid_checks=True)

    def _list_keys(self) -> list[bytes]:
        return list(self._store.iterator(include_value=False, fill_cache=False))

    def _fetch(self, keys: Iterable[bytes]) -> Iterator[bytes]:
        for key in keys:
            yield self._store.get(key, fill_cache=False, verify_checksums=True)


# LMDB refuses a second handle on a file in one process, also through a hard link or after a fork.
_open: weakref.WeakValueDictionary[tuple[int, int], Database] = weakref.WeakValueDictionary()
_opening = threading.Lock()


def backend_of(path: PathLike) -> str | None:
    return next((backend for backend, file in BACKENDS.items() if Path(path, file).is_file()), None)


def open_database(path: PathLike, backend: str | None = None) -> Database:
    """`backend` is "lmdb" or "leveldb", in any letter case, or None for whichever the folder holds."""
    path = Path(path)
    found = backend_of(path)
    if not path.exists():
        raise FormatError(f"{path}: no such database. Check the path.")
    if found is None:
        raise FormatError(f"{path} is not a database. Give the folder that holds data.mdb (LMDB) or CURRENT (LevelDB).")
    if backend is not None and _known(backend) != found:
        raise FormatError(f"{path} is in the format {found.upper()}, not {backend.upper()}. Set the backend to match.")
    try:
        status = (path / BACKENDS[found]).stat()
        identity = (status.st_dev, status.st_ino)
        with _opening:
            database = _open.get(identity)
            if database is None:
                database = _open[identity] = _Lmdb(path) if found == "lmdb" else _LevelDb(path)
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}. Check its files and their permissions.") from None
    return database


def check_new_databases(paths: Iterable[PathLike]) -> None:
    """Each takes its name by replacing a folder, so none may exist, nor lie in another."""
    paths = list(paths)
    for path in paths:
        if os.path.lexists(path):
            raise OutputError(f"{path} exists already. Remove it, or give a new path.")
    for inner, outer in permutations(paths, 2):
        if Path(os.path.realpath(inner)).is_relative_to(os.path.realpath(outer)):
            raise OutputError(f"The database {inner} would lie at or in {outer}. Give each a folder of its own.")


class DatabaseWriter:
    """Takes records in rising order of their keys."""

    def __init__(self, commit: Callable[[Batch], None]) -> None:
        self._commit = commit
        self._batch: Batch = []
        self._batch_bytes = 0

    def put(self, key: str, record: bytes) -> None:
        """A key past LMDB's limit is cut, so it must begin with the record's number."""
        self._batch.append((key.encode(errors="surrogateescape")[:MAX_KEY_BYTES], record))
        self._batch_bytes += len(record)
        if self._batch_bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        self._commit(self._batch)
        self._batch, self._batch_bytes = [], 0


@contextmanager
def write_database(folder: Path, backend: str = "lmdb") -> Iterator[DatabaseWriter]:
    """Fills a new or empty folder. Use it within `output_folder`, so that the database appears whole or not at all."""
    backend = _known(backend)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _lmdb_commits(folder) if backend == "lmdb" else _leveldb_commits(folder) as commit:
            writer = DatabaseWriter(commit)
            yield writer
            writer.flush()
    except _library_error(backend) as error:
        raise OutputError(f"Cannot write the database {folder} ({error}). Check the free space.") from None


@contextmanager
def _lmdb_commits(folder: Path) -> Iterator[Callable[[Batch], None]]:
    def commit(batch: Batch) -> None:
        try:
            with environment.begin(write=True) as transaction:
                _, added = transaction.cursor().putmulti(batch, append=True)
                if added != len(batch):
                    raise ValueError("The keys of a database must rise")
        except lmdb.MapFullError:
            environment.set_mapsize(2 * environment.info()["map_size"])
            commit(batch)

    # Caffe aborts on the format of LMDB 1.0, hence `lib_version`.
    with lmdb.open(str(folder), map_size=_FIRST_MAP_BYTES, lock=False, sync=False, lib_version=0) as environment:
        yield commit


@contextmanager
def _leveldb_commits(folder: Path) -> Iterator[Callable[[Batch], None]]:
    def commit(batch: Batch) -> None:
        with store.write_batch() as writes:
            for key, record in batch:
                writes.put(key, record)

    # Some builds of Caffe have no Snappy.
    with from_extra("plyvel", "leveldb").DB(str(folder), create_if_missing=True, compression=None) as store:
        yield commit


def _known(backend: str) -> str:
    if backend.lower() not in BACKENDS:
        raise ConfigError(f'There is no database backend "{backend}". {suggestion(backend, BACKENDS)}')
    return backend.lower()


def _library_error(backend: str) -> type[Exception]:
    return lmdb.Error if backend == "lmdb" else from_extra("plyvel", "leveldb").Error
