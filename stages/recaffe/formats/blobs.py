"""BlobProto to and from NumPy, and files that hold one blob, such as a mean image."""

import math

import numpy as np
from google.protobuf.message import DecodeError

from recaffe.errors import FormatError, located
from recaffe.formats import schema
from recaffe.formats.files import PathLike, read_bytes, write_bytes
from recaffe.formats.kinds import first_bytes

Shape = tuple[int, ...]

LEGACY_AXES = ("num", "channels", "height", "width")
RAW_TYPES = ("<f8", "<f4", "<f2")
MAX_BLOB_SIZE = 2**31 - 1
"""Elements; Caffe's own limit."""


def shape_of(blob: schema.BlobProto) -> Shape:
    if any(blob.HasField(axis) for axis in LEGACY_AXES):
        return tuple(getattr(blob, axis) for axis in LEGACY_AXES)
    return tuple(blob.shape.dim)


def to_array(blob: schema.BlobProto, field: str = "data") -> np.ndarray:
    """The blob's `data` or `diff` in float32."""
    values = np.asarray(getattr(blob, f"double_{field}") or getattr(blob, field), np.float32)
    if field == "data" and blob.raw_data:
        values = _unpacked(blob.raw_data, blob.raw_data_type)
    shape = shape_of(blob)
    if values.size != math.prod(shape) or min(shape, default=0) < 0:
        raise FormatError(f"a blob of shape {shape} holds {values.size} values. The file is damaged: get it again.")
    return values.reshape(shape)


def _unpacked(content: bytes, kind: int) -> np.ndarray:
    """NVCaffe's form."""
    if kind not in range(len(RAW_TYPES)) or len(content) % np.dtype(RAW_TYPES[kind]).itemsize:
        raise FormatError(f"a blob has {len(content)} raw bytes of the type {kind}. Save it as floats.")
    return np.frombuffer(content, RAW_TYPES[kind]).astype(np.float32)


def to_proto(array: np.ndarray, diff: np.ndarray | None = None, legacy: bool = False) -> schema.BlobProto:
    """`legacy` writes the shape as num, channels, height and width, as Caffe's mean files do."""
    floats = schema.PackedFloats(data=np.asarray(array, "<f4").tobytes())
    if diff is not None:
        floats.diff = np.asarray(diff, "<f4").tobytes()
    blob = schema.BlobProto.FromString(floats.SerializeToString())
    if legacy:
        blob.num, blob.channels, blob.height, blob.width = (1,) * (4 - array.ndim) + array.shape
    else:
        blob.shape.dim.extend(array.shape)
    return blob


def read_blob(path: PathLike) -> np.ndarray:
    first_bytes(path, "a binaryproto")
    try:
        blob = schema.BlobProto.FromString(read_bytes(path))
    except DecodeError:
        blob = schema.BlobProto()
    if not (blob.data or blob.double_data or blob.raw_data):
        raise FormatError(f"{path} holds no blob. Give a whole binaryproto, such as compute_image_mean writes.")
    with located(path):
        return to_array(blob)


def write_blob(path: PathLike, array: np.ndarray) -> None:
    write_bytes(path, to_proto(array, legacy=True).SerializeToString())
