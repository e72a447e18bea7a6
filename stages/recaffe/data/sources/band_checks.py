"""Signs that the bands are not what the config takes them for: names in another order, and ranges that miss."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from recaffe.data.inputs import Bands
from recaffe.data.parallel import all_or_faults, ordered_attempts
from recaffe.data.sources.source import Pair
from recaffe.errors import ConfigError, DataError

_SAMPLED_IMAGES = 16
_SAMPLED_PIXELS = 2**14
_MOST, _NEARLY_ALL = 0.5, 0.99
"""A window on a CT scan clips most values on purpose, but not nearly all."""


def check_names(files: Mapping[tuple[str, ...], Path], picked: Sequence[int], notes: list[str]) -> None:
    """`files` has one file for each way in which they name their bands."""
    firsts: dict[str, tuple[int, Path]] = {}
    for names, path in files.items():
        for band, name in enumerate(names, start=1):
            if not name or names.count(name) > 1:
                continue
            first_band, first = firsts.setdefault(name.casefold(), (band, path))
            if band != first_band and (band in picked or first_band in picked):
                raise DataError(
                    f'"{name}" is band {first_band} of {first}, but band {band} of {path}. '
                    "Save all images with their bands in one order."
                )
    if names := next(filter(any, files), ()):
        numbered = ", ".join(f"{band} {name}" for band, name in enumerate(names, start=1) if name)
        notes.append(f"{files[names].name} names its bands: {numbered}.")


def check_given_ranges(pieces: Sequence[Pair], bands: Bands, notes: list[str]) -> None:
    sampled = pieces[:: math.ceil(len(pieces) / _SAMPLED_IMAGES)]
    images = all_or_faults(ordered_attempts(partial(_some_values, bands), sampled))
    columns = map(np.concatenate, zip(*images, strict=True))
    for band, (low, high), column in zip(bands.picked, bands.ranges, columns, strict=True):
        if not column.size or (share := np.mean((column < low) | (column > high))) <= _MOST:
            continue
        found = (
            f"{share:.0%} of the values of band {band} lie outside its range, {low:g} to {high:g}, and are clipped. "
            "Most lie from {:g} to {:g}.".format(*np.percentile(column, (1, 99)))
        )
        if share > _NEARLY_ALL:
            raise ConfigError(f"{found} Change --range (ranges in the config), or remove it to have it measured.")
        notes.append(f"Warning: {found}")


def values_with_data(piece: Pair, picked: Sequence[int], count: int) -> Iterator[np.ndarray]:
    """Of each picked band, in an image of a dataset with so many."""
    image, used = piece.opened(), [band - 1 for band in picked]
    values = image.bands()
    missing = image.missing(values, used=used)
    rows = values.reshape(-1, values.shape[2]) if missing is None else values[~missing]
    for band in [0] * len(used) if len(image.data_bands) == 1 < count == 3 else used:
        column = rows[:, band]
        # One band may have holes of its own, as a map of heights does beside a photograph.
        yield column[np.isfinite(column) & ~image.is_nodata(column, band)]


def _some_values(bands: Bands, piece: Pair) -> list[np.ndarray]:
    columns = values_with_data(piece, bands.picked, bands.count)
    return [column[:: column.size // _SAMPLED_PIXELS | 1].astype(float) for column in columns]
