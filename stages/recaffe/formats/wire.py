"""Messages that hold large blobs, field by field. Protobuf's own parser would copy each array three times."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from recaffe.errors import FormatError, OutputError
from recaffe.formats import schema
from recaffe.formats.blobs import shape_of, to_array
from recaffe.formats.files import PathLike, output_file, reading

MAX_MESSAGE_BYTES = 2**31 - 1
"""Protobuf's limit, past which Caffe could not read the file."""

Pieces = list[bytes | memoryview]
"""A serialised message, in parts that are never joined."""

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_DATA, _DIFF = schema.BlobProto.DATA_FIELD_NUMBER, schema.BlobProto.DIFF_FIELD_NUMBER


class Field(NamedTuple):
    number: int
    whole: memoryview
    content: memoryview | None
    """Of a string, a message or a packed array."""


def read_message(path: PathLike) -> memoryview:
    with reading(path), Path(path).open("rb") as file:
        if (size := Path(path).stat().st_size) > MAX_MESSAGE_BYTES:
            raise FormatError(f"{path} is over 2 GB, the limit for Caffe's binary files. Check that it is one.")
        content = np.empty(size, np.uint8).data
        return content[: file.readinto(content)]


def fields(message: memoryview) -> Iterator[Field]:
    """Raises DecodeError where the bytes are not a message."""
    end = 0
    while end < len(message):
        start, content = end, None
        tag, end = _read_varint(message, end)
        number, kind = divmod(tag, 8)
        if kind == _VARINT:
            _, end = _read_varint(message, end)
        elif kind == _SIZED:
            size, end = _read_varint(message, end)
            content, end = message[end : end + size], end + size
        else:
            end += _FIXED_SIZES.get(kind, len(message))
        if not number or end > len(message):
            raise DecodeError
        yield Field(number, message[start:end], content)


def contents(message: memoryview, number: int) -> list[memoryview]:
    """Each string or message that has the field number."""
    return [field.content for field in fields(message) if field.number == number and field.content is not None]


def read_array(blob: memoryview) -> np.ndarray:
    """A BlobProto's data. It is a view of the message where that is written as Caffe writes it."""
    most = len(schema.BlobProto.DESCRIPTOR.fields)
    parts = list(islice(fields(blob), most))
    data = [part.content for part in parts if part.number == _DATA]
    if len(parts) < most and len(data) == 1 and data[0] is not None:
        rest = schema.BlobProto.FromString(b"".join(part.whole for part in parts if part.number not in (_DATA, _DIFF)))
        shape = shape_of(rest)
        if not rest.double_data and min(shape, default=1) > 0 and len(data[0]) == 4 * math.prod(shape):
            return np.frombuffer(data[0], "<f4").reshape(shape)
    return to_array(schema.BlobProto.FromString(bytes(blob)))


def array_pieces(array: np.ndarray, diff: np.ndarray | None = None) -> Pieces:
    """A BlobProto."""
    pieces: Pieces = []
    for number, values in (_DATA, array), (_DIFF, diff):
        if values is not None:
            pieces += nested(number, [np.ascontiguousarray(values, "<f4").reshape(-1).view(np.uint8).data])
    return [*pieces, schema.BlobProto(shape={"dim": array.shape}).SerializeToString()]


def nested(number: int, content: Pieces) -> Pieces:
    """The content as a field of another message."""
    return [_varint(number * 8 + _SIZED) + _varint(sum(map(len, content))), *content]


def write_message(path: PathLike, pieces: Sequence[bytes | memoryview]) -> None:
    check_size(path, sum(map(len, pieces)))
    with output_file(path) as partial, partial.open("wb") as file:
        file.writelines(pieces)


def check_size(path: PathLike, size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise OutputError(
            f"{path} would take {size / 2**30:.1f} GB, and Caffe's binary files hold 2 GB at most. "
            "Use HDF5: set `snapshot_format: HDF5` in the solver, or end the file's name in .h5."
        )


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise DecodeError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
