"""Files that a dataset holds twice. A split by name would train on one copy, and score on the other."""

import hashlib
from pathlib import Path

from recaffe.data.sources.source import Pair
from recaffe.formats.files import read_bytes


def training_copies_of_val(pairs: list[Pair]) -> set[Path]:
    """The training images whose file equals one in `val`; none if that would leave nothing to train on."""
    train, val = ([pair.image for pair in pairs if pair.split == split] for split in ("train", "val"))
    shared_sizes = set(map(_size, train)).intersection(map(_size, val))
    held_out = {_digest(path) for path in val if _size(path) in shared_sizes}
    copies = {path for path in train if _size(path) in shared_sizes and _digest(path) in held_out}
    return set() if copies.issuperset(train) else copies


def _size(path: Path) -> int:
    """A link that leads nowhere is reported when it is read."""
    return path.stat().st_size if path.exists() else 0


def _digest(path: Path) -> bytes:
    return hashlib.sha256(read_bytes(path)).digest()
