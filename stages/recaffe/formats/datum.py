"""Caffe's Datum records, to and from arrays. Colour is BGR. OpenCV is imported only for encoded records."""

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from recaffe import process
from recaffe.errors import FormatError
from recaffe.formats import schema

MAX_RECORD_BYTES = 2**31 - 1024
"""Protobuf's limit."""

_PACKED_FLOAT_DATA_TAG = bytes([6 << 3 | 2])
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def parse(record: bytes | memoryview) -> Any:
    try:
        return schema.Datum.FromString(bytes(record))
    except DecodeError:
        raise FormatError("the record is not a Datum. Use a database that was made for Caffe.") from None


def decode(record: bytes | memoryview, force_color: bool = False, force_gray: bool = False) -> tuple[np.ndarray, int]:
    """A record's C×H×W pixels and its label."""
    datum = parse(record)
    return to_array(datum, force_color, force_gray), datum.label


def to_array(datum: Any, force_color: bool = False, force_gray: bool = False) -> np.ndarray:
    """C×H×W, uint8 or float32, perhaps read-only. As in Caffe, an encoded image keeps its channels and ignores EXIF."""
    if datum.encoded:
        return _decode_image(datum.data, force_color, force_gray)
    shape = (datum.channels, datum.height, datum.width)
    data = datum.data
    values = np.frombuffer(data, np.uint8) if data else np.array(datum.float_data, np.float32)
    if min(shape) < 1 or values.size != shape[0] * shape[1] * shape[2]:
        raise FormatError(
            f"the record has {values.size:,} values for the shape {'×'.join(map(str, shape))}. Make the database again."
        )
    return values.reshape(shape)


def from_array(array: np.ndarray, label: int | None = None) -> Any:
    """A Datum from C×H×W values: `data` for uint8, otherwise `float_data`."""
    channels, height, width = array.shape
    if array.size * (1 if array.dtype == np.uint8 else 5) > MAX_RECORD_BYTES:  # Each float has a tag byte.
        raise FormatError(
            f"{channels}×{height}×{width} values do not fit a record, which holds 2 GB. Cut it into tiles."
        )
    datum = schema.Datum(channels=channels, height=height, width=width, label=label)
    if array.dtype == np.uint8:
        datum.data = array.tobytes()
    else:
        # Protobuf also accepts repeated numbers as one run of bytes, which spares a Python float for each.
        field = schema.Datum(data=array.astype("<f4").tobytes()).SerializeToString()
        datum.MergeFromString(_PACKED_FLOAT_DATA_TAG + field[1:])
    return datum


def raw_record(image: np.ndarray, label: int = 0) -> bytes:
    """The record that Caffe writes for an H×W or H×W×C image."""
    import cv2

    planes = np.stack(cv2.split(image))  # Several times faster than NumPy's transposed copy.
    datum = from_array(planes, label)
    datum.encoded = False
    return datum.SerializeToString()


def encoded_record(content: bytes, label: int = 0) -> bytes:
    """The record that Caffe writes for the bytes of an image file."""
    return schema.Datum(data=content, label=label, encoded=True).SerializeToString()


def decoded(content: bytes, mode: int) -> np.ndarray | None:
    """An image file's pixels at their own depth, in one of OpenCV's modes. None if it is damaged."""
    import cv2

    if process.is_ours():  # It would log each tag that it does not know, and each fault that we report ourselves.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        return cv2.imdecode(np.frombuffer(_without_png_profile(content), np.uint8), mode | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        return None


def _without_png_profile(content: bytes) -> bytes:
    """OpenCV applies no colour profile, yet libpng prints a warning for many of them."""
    start = len(_PNG_SIGNATURE)
    while content.startswith(_PNG_SIGNATURE) and (kind := content[start + 4 : start + 8]) not in (b"IDAT", b""):
        end = start + int.from_bytes(content[start : start + 4]) + 12  # With its length, kind and checksum.
        if kind == b"iCCP":
            return content[:start] + content[end:]
        start = end
    return content


def to_255(image: np.ndarray) -> np.ndarray:
    """Whole numbers of more than 8 bits become float32, with their type's range as 0 to 255."""
    if image.dtype == np.uint8 or image.dtype.kind == "f":
        return image
    limits = np.iinfo(image.dtype)
    scaled = np.subtract(image, limits.min, dtype=np.float32, order="C")
    return np.divide(scaled, (limits.max - limits.min) // 255, out=scaled)


def _decode_image(content: bytes, force_color: bool, force_gray: bool) -> np.ndarray:
    import cv2

    mode = cv2.IMREAD_COLOR if force_color else cv2.IMREAD_GRAYSCALE if force_gray else cv2.IMREAD_UNCHANGED
    if (image := decoded(content, mode)) is None:
        raise FormatError("the record's encoded image is damaged. Make the database again.")
    return np.atleast_3d(to_255(image)).transpose(2, 0, 1)
