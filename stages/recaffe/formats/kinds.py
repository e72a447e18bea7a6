"""Naming what a file is, when it is not what was asked for."""

import codecs
from pathlib import Path

from recaffe.errors import FormatError
from recaffe.formats.files import PathLike, reading

_IMPOSTORS: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "a Git LFS pointer, not {}. Fetch the file with `git lfs pull`.",
    (b"<!doctype", b"<html", b"<head", b"<?xml"): "a web page, not {}. Download the file itself, from its raw link.",
    b"\x1f\x8b": "a gzip archive, not {}. Unpack it first.",
    b"pk\x03\x04": "a zip archive or a PyTorch checkpoint, not {}. Give Caffe's own file.",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "UTF-16 text. Give {}, and save text as UTF-8.",
}


def first_bytes(path: PathLike, wanted: str) -> bytes:
    """The start of a file. Refuses what a failed download or a slip leaves in the place of `wanted`: "a caffemodel"."""
    with reading(path), Path(path).open("rb") as file:
        start = file.read(4096)
    if not start:
        raise FormatError(f"{path} is empty, and should be {wanted}. Get the file again.")
    for signature, description in _IMPOSTORS.items():
        if start.lstrip().lower().startswith(signature):
            raise FormatError(f"{path} is {description.format(wanted)}")
    return start


def is_hdf5(start: bytes) -> bool:
    return start.startswith(b"\x89HDF\r\n\x1a\n")


def is_text(start: bytes) -> bool:
    """Protobuf's tags and lengths put control characters near the start of any binary message."""
    return all(byte >= 0x20 or byte in b"\t\n\v\f\r" for byte in start)
