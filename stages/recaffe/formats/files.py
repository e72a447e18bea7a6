"""Reading files with clear errors, and writing them whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recaffe.errors import FormatError, OutputError, ReadError

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 3
"""The newest of our own JSON files. Each carries the oldest that describes it, so that older releases read most."""


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise FormatError(f"{path}: {error.strerror}. Check the path.") from None
    except OSError as error:
        raise ReadError(f"{path}: {error.strerror}. Check the path, its permissions and the disk.") from None


def read_bytes(path: PathLike) -> bytes:
    with reading(path):
        return Path(path).read_bytes()


def content_digest(path: PathLike) -> str:
    with reading(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_text(path: PathLike) -> str:
    """UTF-8 with or without a BOM, with every kind of line end as a newline."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(
            f"{path}: byte {error.start} is not UTF-8. If this is a text file, save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: PathLike) -> dict[str, Any]:
    """The content of one of our own JSON files."""
    try:
        content = json.loads(read_text(path))
        version = int(content.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise FormatError(f"{path} is damaged, or was not written by recaffe. Restore it or make it again.") from None
    if version > FORMAT_VERSION:
        raise FormatError(f"{path} has format {version}, and this version reads {FORMAT_VERSION}. Upgrade recaffe.")
    return content


def json_text(content: dict[str, Any], version: int = 1) -> str:
    return json.dumps({"format": version, **content}, indent=2, ensure_ascii=False) + "\n"


def write_json(path: PathLike, content: dict[str, Any], version: int = 1) -> None:
    write_text(path, json_text(content, version))


def write_bytes(path: PathLike, content: bytes) -> None:
    with output_file(path) as partial:
        partial.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode())


def link_or_copy(source: Path, target: Path) -> None:
    """For files that are only ever replaced, and never changed in place."""
    with output_file(target) as partial:
        try:
            os.link(source.resolve(), partial)
        except OSError:  # Another file system, or one without links.
            shutil.copyfile(source, partial)


@contextmanager
def output_file(path: PathLike) -> Iterator[Path]:
    """Yields a path to write to, with the same suffix. It takes the place of `path` when the block ends well."""
    with _partial(Path(path)) as partial:
        yield partial
        partial.replace(path)


@contextmanager
def output_folder(path: PathLike) -> Iterator[Path]:
    """Yields an empty folder to fill. It takes the place of `path`, and of all in it, when the block ends well."""
    path = Path(path)
    with _partial(path) as partial:
        partial.mkdir()
        yield partial
        with _partial(path, "replaced") as replaced:
            try:
                with suppress(FileNotFoundError):
                    path.rename(replaced)
                partial.rename(path)
            finally:
                if replaced.exists() and not path.exists():
                    replaced.rename(path)


@contextmanager
def _partial(path: Path, role: str = "partial") -> Iterator[Path]:
    """A hidden neighbour of `path` that does not outlive the block."""
    partial = path.with_name(f".{path.stem}.{role}-{os.getpid()}{path.suffix}")
    new_folders = [folder for folder in path.parents if not os.path.lexists(folder)]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(partial)  # A killed process may have had the same number.
        yield partial
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        if error.filename and not Path(error.filename).absolute().is_relative_to(path.absolute().parent):
            reason = f"{reason} at {error.filename}"
        raise OutputError(f"Cannot write {path}: {reason}. Check the path, its permissions and free space.") from None
    finally:
        remove(partial)
        for folder in new_folders:
            with suppress(OSError):  # It goes only if it is empty, as after a failure.
                folder.rmdir()


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
