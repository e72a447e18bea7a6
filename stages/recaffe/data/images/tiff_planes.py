"""Where a TIFF keeps its pixels, and reading any window of them. tifffile parses the file and decodes its segments."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images.rasters import MAX_PIXELS, too_large
from recaffe.errors import FormatError, RecaffeError
from recaffe.formats.files import reading

_complaints: ContextVar[list[logging.LogRecord] | None] = ContextVar("complaints", default=None)
_LOSSES = ("invalid page offset", "invalid offset to page", "corrupted", "missing", "failed to read")
"""tifffile logs these, and goes on without the pages or with zeros in their place."""


def _is_anothers(record: logging.LogRecord) -> bool:
    if (complaints := _complaints.get()) is not None:
        complaints.append(record)
    return complaints is None


@contextmanager
def whole_or_refused(path: Path) -> Iterator[None]:
    """Within the block, tifffile's remarks stay out of the log, and any loss of pixels is an error."""
    logging.getLogger("tifffile").addFilter(_is_anothers)
    complaints: list[logging.LogRecord] = []
    token = _complaints.set(complaints)
    damaged = FormatError(f"{path} is a damaged or incomplete TIFF file. Replace or remove it.")
    try:
        with reading(path):
            yield
    except (RecaffeError, MemoryError):
        raise
    except Exception:  # Each codec has an error type of its own.
        raise damaged from None
    finally:
        _complaints.reset(token)
    texts = (record.getMessage() for record in complaints)
    losses = [text for text in texts if any(loss in text for loss in _LOSSES)]
    if losses and all(" series " in text for text in losses):
        raise FormatError(
            f"{path} is a damaged or incomplete TIFF file, by its description. If it was cut from a stack on purpose, "
            "remove that, as with `tiffset -u 270`. Otherwise, replace or remove the file."
        )
    if losses:
        raise damaged


@dataclass(frozen=True)
class Planes:
    """One page's samples, in strips or tiles."""

    path: Path
    layout: Any
    """tifffile's page with the tags that describe this one."""
    offsets: tuple[int, ...]
    lengths: tuple[int, ...]
    is_raw: bool
    """Uncompressed and in one piece, from the first offset on."""

    def read(self, rows: range, columns: range, blank: float = 0) -> np.ndarray:
        """Rows × columns × samples. GDAL leaves out segments that are all `blank`."""
        planes, *_, samples = self.layout.shaped
        if len(rows) * len(columns) > MAX_PIXELS:
            raise too_large(self.path)
        part = np.zeros((planes, len(rows), len(columns), samples), self.layout.dtype)
        with whole_or_refused(self.path):
            if self.is_raw:
                self._copy_into(part, rows, columns)
            else:
                self._decode_into(part, rows, columns, blank)
        return part.transpose(1, 2, 0, 3).reshape(len(rows), len(columns), planes * samples)

    def _copy_into(self, part: np.ndarray, rows: range, columns: range) -> None:
        """Not through a memory map, which would make whole rows of a scene resident."""
        *_, height, width, samples = self.layout.shaped
        with self.path.open("rb") as file:
            for plane, values in enumerate(part):
                for row, run in zip(rows, [values] if len(columns) == width else values, strict=False):
                    pixel = (plane * height + row) * width + columns.start
                    file.seek(self.offsets[0] + pixel * samples * part.itemsize)
                    if file.readinto(run.data) < run.nbytes:
                        raise EOFError
        if not part.dtype.newbyteorder(self.layout.parent.byteorder).isnative:
            part.byteswap(inplace=True)

    def _decode_into(self, part: np.ndarray, rows: range, columns: range, blank: float) -> None:
        page = self.layout
        tall, wide = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        if tall * wide > MAX_PIXELS:
            raise too_large(self.path)
        down, across = math.ceil(page.imagelength / tall), math.ceil(page.imagewidth / wide)
        with self.path.open("rb") as file:
            for plane, row, column in product(range(len(part)), _touched(rows, tall), _touched(columns, wide)):
                index = (plane * down + row) * across + column
                into_rows, from_rows = _overlap(rows, row * tall, tall)
                into_columns, from_columns = _overlap(columns, column * wide, wide)
                file.seek(self.offsets[index])
                if len(content := file.read(self.lengths[index])) < self.lengths[index]:
                    raise EOFError
                segment = page.decode(content or None, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
                values = blank if segment is None else segment[0, from_rows, from_columns]
                part[plane, into_rows, into_columns] = values


def _touched(span: range, side: int) -> range:
    return range(span.start // side, math.ceil(span.stop / side))


def _overlap(span: range, start: int, side: int) -> tuple[slice, slice]:
    """What a segment shares with the span: as a part of the span, and of the segment."""
    first, last = max(span.start, start), min(span.stop, start + side)
    return slice(first - span.start, last - span.start), slice(first - start, last - start)
