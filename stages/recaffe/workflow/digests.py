"""Digests of values and of files' contents."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from recaffe.errors import FormatError
from recaffe.formats.files import content_digest, read_json, reading, write_json

LENGTH = 16

SETTLED_NS = 2 * 10**9
"""A younger file could change again within the resolution of its timestamps, so its digest is not kept."""

IGNORED = ("lock.mdb", ".DS_Store")
"""Other programs leave these in folders that they only read."""


def value_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def text_digest(content: bytes) -> str:
    """Git may check text out with either line end."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:LENGTH]


def files_in(folder: Path) -> dict[str, Path]:
    """By their paths below it."""
    paths = sorted(path for path in folder.rglob("*") if path.name not in IGNORED and path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def folder_digest(folder: Path, cache: Path) -> str:
    return value_digest(file_digests(files_in(folder), cache))


def file_digests(files: Mapping[str, Path], cache: Path) -> dict[str, str]:
    """Of each file's content. It is read only if its size or timestamps differ from those noted in `cache`."""
    paths = {name: os.path.abspath(path) for name, path in files.items()}  # noqa: PTH100 (a link keeps its own name)
    base = os.path.commonpath(list(paths.values()) or ["."])
    notes_file = cache / f"{value_digest(base)}.json"
    noted = {}
    with suppress(FormatError):
        noted = read_json(notes_file).get("files", {})

    digests, notes = {}, {}
    for path in set(paths.values()):
        key = ascii(path[len(base) :].lstrip(os.sep))
        with reading(path):
            status = Path(path).stat()
            signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            old_signature, digest = noted.get(key, (None, None))
            digests[path] = digest if signature == old_signature else content_digest(path)[:LENGTH]
        if time.time_ns() - status.st_ctime_ns > SETTLED_NS:
            notes[key] = [signature, digests[path]]
    if notes != noted:
        write_json(notes_file, {"files": notes})
    return {name: digests[path] for name, path in paths.items()}
