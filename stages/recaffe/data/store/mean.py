"""The mean of a database's records. Sums are in float64, which holds those of 8-bit pixels exactly."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from recaffe.data.parallel import ordered_map
from recaffe.errors import DataError, located, shape_text
from recaffe.formats import datum
from recaffe.formats.blobs import Shape, write_blob
from recaffe.formats.database import Database, open_database
from recaffe.formats.files import write_json

_RECORDS_PER_TASK = 257
"""So many bytes fit a sum of 16 bits, which is much faster to add to than a wider one."""


@dataclass
class Mean:
    channel_means: list[float]
    image: np.ndarray | None
    """C×H×W, if all records have one shape."""
    mismatch: str
    """Otherwise, two records that differ."""


@dataclass
class _Sums:
    """Of the records that have the expected shape, per element; of the others, per channel."""

    elements: np.ndarray
    other_channels: np.ndarray
    extra_pixels: int = 0
    """How many more the others have in a channel than the expected shape would give them."""
    first_other: tuple[int, Shape] | None = None


def compute_mean(database: Database) -> Mean:
    count = len(database)
    if not count:
        raise DataError(f"{database.path} has no records. Make it again, and check its list file and root folder.")
    first, is_raw = _parsed(database, 0, database[0])
    shape, header = first.shape, _header(first) if is_raw else b""
    tasks = (range(start, min(start + _RECORDS_PER_TASK, count)) for start in range(0, count, _RECORDS_PER_TASK))
    total = _Sums(np.zeros(shape), np.zeros(shape[0]))
    for part in ordered_map(partial(_add_up, database, shape, header), tasks):
        total.elements += part.elements
        total.other_channels += part.other_channels
        total.extra_pixels += part.extra_pixels
        total.first_other = total.first_other or part.first_other
    pixels = count * first[0].size + total.extra_pixels
    channel_means = ((total.elements.sum(axis=(1, 2)) + total.other_channels) / pixels).tolist()
    if not np.isfinite(channel_means).all():
        raise DataError(f"{database.path} holds values that are not finite. Mend its source and make it again.")
    if total.first_other:
        return Mean(channel_means, None, _mismatch(database, shape, *total.first_other))
    return Mean(channel_means, (total.elements / count).astype(np.float32), "")


def write_dataset_mean(dataset: Path, out: Path) -> None:
    """Fills `out` with the training split's mean.json, and mean.binaryproto if its images have one size."""
    mean = compute_mean(open_database(dataset / "train" / "images"))
    write_json(out / "mean.json", {"channel_means": mean.channel_means})
    if mean.image is not None:
        write_blob(out / "mean.binaryproto", mean.image)


def _add_up(database: Database, shape: Shape, header: bytes, indices: range) -> _Sums:
    """A record that begins with the header is added where it lies, unparsed. Threads take turns at that loop's Python,
    so there is as little of it as can be.
    """
    start, size = len(header), math.prod(shape)
    raw, rest = np.zeros(size, np.uint16), _Sums(np.zeros(shape, np.uint16), np.zeros(shape[0]))
    for index, record in zip(indices, database.views(indices), strict=True):
        if header and record[:start] == header and len(record) >= start + size:
            raw += np.frombuffer(record, np.uint8, size, start)
        else:
            _add_parsed(rest, database, index, record)
    rest.elements += raw.reshape(shape)
    return rest


def _add_parsed(sums: _Sums, database: Database, index: int, record: bytes | memoryview) -> None:
    array, shape = _parsed(database, index, record)[0], sums.elements.shape
    if array.shape == shape:
        if array.dtype != np.uint8:
            sums.elements = sums.elements.astype(np.float64, copy=False)
        sums.elements += array
    elif len(array) == shape[0]:
        sums.other_channels += array.sum(axis=(1, 2), dtype=np.float64)
        sums.extra_pixels += array[0].size - math.prod(shape[1:])
        sums.first_other = sums.first_other or (index, array.shape)
    else:
        mismatch = _mismatch(database, shape, index, array.shape)
        raise DataError(f"{mismatch}. Convert the images again, all in colour or all with --gray.")


def _parsed(database: Database, index: int, record: bytes | memoryview) -> tuple[np.ndarray, bool]:
    """The pixels, and whether the record holds them as plain bytes."""
    with located(database.place(index)):
        array = datum.to_array(message := datum.parse(record))
    return array, array.dtype == np.uint8 and not message.encoded


def _header(array: np.ndarray) -> bytes:
    """What precedes the pixels in a raw record of this shape."""
    return datum.from_array(array).SerializeToString()[: -array.size]


def _mismatch(database: Database, shape: Shape, index: int, other: Shape) -> str:
    return f"{database.place(index)} is {shape_text(other, '×')}, but the first is {shape_text(shape, '×')}"
