"""What `predict` remembers in its output folder, so that later runs can add to the table and spare users' edits."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from recaffe.errors import FormatError, OutputError, ReadError
from recaffe.formats.files import content_digest, output_file, read_json, write_text
from recaffe.segmentation.prediction.tallies import Tally

FOLDER = ".recaffe"


@dataclass
class Record:
    image: str
    """Its path below the folder that it was found in."""
    prediction: str
    """Its path below the output folder."""
    size: list[int]
    classes: list[str]
    pages: list[Tally]
    has_outlines: bool


class Records:
    """Each is a file of its own, so that a killed run loses none of those that it finished."""

    def __init__(self, out: Path) -> None:
        self.out, self._folder = out, out / FOLDER

    def add(self, record: Record) -> None:
        """Once its prediction is in place. It replaces the image's earlier record."""
        prediction = self.out / record.prediction
        stamp = {"stamp": _stamp(prediction), "digest": content_digest(prediction)}
        # In ASCII, which also holds names that are not UTF-8.
        write_text(self._own(prediction, ".record"), json.dumps({"format": 1, **asdict(record), **stamp}))

    def current(self) -> list[Record]:
        """Those whose predictions are still as they were written, by their paths."""
        records = filter(None, map(self._current, self._folder.glob("[!.]*.record")))
        return sorted(records, key=lambda record: record.prediction)

    def outlines_of(self, prediction: Path) -> Path:
        return self._own(prediction, ".outlines")

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """As `output_file`, for a file that users edit, in programs that would keep a mark within it."""
        earlier = self._receipt(path, path) if self.wrote(path) else None
        with output_file(path) as partial:
            yield partial
            if path.exists() and not self.wrote(path):
                raise in_the_way(path)
            write_text(receipt := self._receipt(path, partial), "")
        if earlier and earlier != receipt:
            discard(earlier)

    def wrote(self, path: Path) -> bool:
        """Whether the file is exactly as `writing` left it."""
        return path.is_file() and self._receipt(path, path).exists()

    def withdraw(self, path: Path) -> None:
        """Removes what `writing` left, unless it has been changed."""
        if self.wrote(path):
            receipt = self._receipt(path, path)
            discard(path)
            discard(receipt)

    def _current(self, path: Path) -> Record | None:
        try:
            facts = read_json(path)
            stamp, digest, pages = facts.pop("stamp"), facts.pop("digest"), facts.pop("pages")
            record = Record(**facts, pages=[Tally(**page) for page in pages])
            prediction = self.out / record.prediction
            is_same = _stamp(prediction) == stamp or content_digest(prediction) == digest  # A copy has a new time.
        except ReadError:
            raise
        except (FormatError, OSError, KeyError, TypeError):  # Damaged, or its prediction has gone.
            return None
        record.has_outlines &= self.outlines_of(prediction).exists()
        return record if is_same else None

    def _own(self, prediction: Path, suffix: str) -> Path:
        """The same whether the prediction is a PNG or a TIFF."""
        return self._folder / f"{self._key(prediction.with_suffix(''))}{suffix}"

    def _receipt(self, path: Path, content: Path) -> Path:
        return self._folder / f"{self._key(path)}-{content_digest(content)}.receipt"

    def _key(self, path: Path) -> str:
        return hashlib.sha256(os.fsencode(path.relative_to(self.out).as_posix())).hexdigest()[:32]


def in_the_way(path: Path) -> OutputError:
    return OutputError(
        f"{path} was edited, or not written by recaffe, and would be overwritten. Move it, or choose another --out."
    )


def discard(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot replace {path}: {error.strerror}. Close it, and check its permissions.") from None


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
