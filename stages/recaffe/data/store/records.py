"""The one converter: items become records in parallel, and go in order to databases that share their keys."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from recaffe.data.parallel import ordered_attempts
from recaffe.errors import DataError
from recaffe.formats.database import write_database


@dataclass(frozen=True)
class Converted[Result]:
    name: str
    records: Sequence[bytes]
    """One for each database."""
    facts: Result
    """Whatever else the caller wants to know about the item."""


def write_records[Item, Result](
    items: Iterable[Item], convert: Callable[[Item], Converted[Result]], folders: Sequence[Path], backend: str = "lmdb"
) -> Generator[Converted[Result] | DataError, None, None]:
    """Yields each item's outcome as it is written. A bad item yields its error, and leaves a gap in the keys."""
    with ExitStack() as stack:
        writers = [stack.enter_context(write_database(folder, backend)) for folder in folders]
        for number, outcome in enumerate(ordered_attempts(convert, items)):
            if isinstance(outcome, Converted):
                for writer, record in zip(writers, outcome.records, strict=True):
                    writer.put(f"{number:08d}_{outcome.name}", record)
            yield outcome
