"""Digests of values and of files' contents."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from recaffe.errors import FormatError
from recaffe.formats.files import read_json, write_json

LENGTH = 16

SETTLED_NS = 2 * 10**9
"""A younger file could change again within the resolution of its timestamps, so its digest is not kept."""

IGNORED = ("lock.mdb", ".DS_Store")
"""Other programs leave these in folders that they only read."""


def value_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def folder_digest(folder: Path, cache: Path) -> str:
    files = [path for path in folder.rglob("*") if path.name not in IGNORED and path.is_file()]
    return files_digest(files, cache)


def files_digest(files: Iterable[Path], cache: Path) -> str:
    """Of the files' contents and their paths below the folder that they share, so that moving it changes nothing.

    A file is read only if its size or timestamps differ from those noted in the folder `cache`.
    """
    paths = sorted({os.path.abspath(path) for path in files})  # noqa: PTH100 (a link keeps its own name)
    base = os.path.commonpath([os.path.dirname(path) for path in paths] or ["."])  # noqa: PTH120
    notes_file = cache / f"{value_digest(base)}.json"
    noted = {}
    with suppress(FormatError):
        noted = read_json(notes_file).get("files", {})

    digests, notes = {}, {}
    for path in paths:
        name = path[len(base) :].lstrip(os.sep).replace(os.sep, "/")
        key = ascii(name)
        try:
            status = Path(path).stat()
            signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            old_signature, digest = noted.get(key, (None, None))
            digests[name] = digest if signature == old_signature else _content_digest(Path(path))
        except OSError as error:
            raise FormatError(f"{path}: {error.strerror}. Check the path.") from None
        if time.time_ns() - status.st_ctime_ns > SETTLED_NS:
            notes[key] = [signature, digests[name]]
    if notes != noted:
        write_json(notes_file, {"files": notes})
    return value_digest(digests)


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]
