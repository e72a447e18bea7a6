"""Which bands a dataset's images have, and which of their values become 0 and 255."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from recaffe.data.config import DatasetConfig
from recaffe.data.inputs import Bands
from recaffe.data.parallel import all_or_faults, ordered_attempts
from recaffe.data.sources.band_checks import check_given_ranges, check_names, values_with_data
from recaffe.data.sources.source import Pair
from recaffe.errors import ConfigError, DataError

_RANGE_FLAG = "--range LOW HIGH (ranges in the config)"
_SAMPLED_PIXELS = 2**16
_SAMPLED_ALPHAS = 8
_SCALE_GAP = 5
"""12 bits in 16 are 16 times darker than 16 bits, and no lighting sorts images into two sets so far apart."""
_FILL_VALUES = (-9999, -32767, -32768, -99999)
_LOWEST, _LOW, _MEDIAN, _HIGH, _HIGHEST = range(5)
_PERCENTILES = (0, 0.1, 50, 99.9, 100)


@dataclass(frozen=True)
class _Kind:
    count: int
    """Without alpha."""
    has_alpha: bool
    colours: tuple[int, ...]
    dtype: np.dtype


def checked_bands(pieces: Sequence[Pair], config: DatasetConfig, notes: list[str]) -> Bands | None:
    """For training, where the ranges in the config are the user's, and may be mistaken."""
    bands = describe_bands(pieces, config, notes)
    if bands and config.ranges:
        check_given_ranges(pieces, bands, notes)
    return bands


def describe_bands(pieces: Sequence[Pair], config: DatasetConfig, notes: list[str]) -> Bands | None:
    """None for photographs. The ranges come from all images but those of `test`."""
    of_kind = defaultdict(list)
    named: dict[tuple[str, ...], Path] = {}
    for piece, (kind, names) in zip(pieces, all_or_faults(ordered_attempts(_header, pieces)), strict=True):
        of_kind[kind].append(piece)
        named.setdefault(names, piece.image)
    count = _band_count(of_kind, config, notes)
    colours = next((kind.colours for kind in of_kind if kind.colours), ())
    in_order = [band + 1 for band in dict.fromkeys([*colours, *range(count)])]
    picked = list(config.bands) or in_order
    if max(picked) > count:
        raise ConfigError(f"--bands (bands in the config) names band {max(picked)}, but {pieces[0].image} has {count}.")
    if len(config.ranges) not in (0, 1, len(picked)):
        raise ConfigError(
            f"There are {len(config.ranges)} ranges for {len(picked)} bands. Give one for all, or one for each."
        )
    check_names(named, picked, notes)

    deep = {kind: held for kind, held in of_kind.items() if kind.dtype != np.uint8}
    may_be_photographs = count in (1, 3) and picked == in_order and not config.ranges
    if config.ranges:
        ranges = np.broadcast_to(np.array(config.ranges, float), (len(picked), 2)).tolist()
    elif not deep:
        ranges = [[0, 255]] * len(picked)
    elif len(deep) < len(of_kind):
        _check_mixed_depths(of_kind, may_be_photographs, notes)
        return None
    else:
        ranges = _ranges(pieces, picked, count)
    return None if may_be_photographs and not deep else Bands(count, picked, ranges, bool(deep))


def _header(piece: Pair) -> tuple[_Kind, tuple[str, ...]]:
    image = piece.opened()
    return _Kind(len(image.data_bands), image.alpha is not None, image.colours, image.dtype), image.band_names


def _band_count(of_kind: dict[_Kind, list[Pair]], config: DatasetConfig, notes: list[str]) -> int:
    """Grey serves as colour. Many writers call any fourth band alpha, so its values decide."""
    counts = {kind.count: held[0].image for kind, held in of_kind.items()}
    totals = {kind.count + kind.has_alpha for kind in of_kind}
    if with_alpha := [piece for kind, held in of_kind.items() if kind.has_alpha for piece in held]:
        sampled = with_alpha[:: math.ceil(len(with_alpha) / _SAMPLED_ALPHAS)]
        is_picked = max(config.bands, default=0) > min(counts)
        if len(totals) == 1 and (is_picked or np.mean([_alpha_is_data(piece) for piece in sampled]) >= 0.5):
            return totals.pop()
        notes.append(f"The alpha channel of {len(with_alpha):,} images is transparency, and no band.")
    if len(counts) > 1 and counts.keys() != {1, 3}:
        (few, first), *_, (many, last) = sorted(counts.items())
        raise DataError(f"{last} has {many} bands, but {first} has {few}. Give all images the same bands.")
    return max(counts)


def _alpha_is_data(piece: Pair) -> bool:
    """Wherever something shows, transparency is mostly the same."""
    image = piece.opened()
    alpha = image.bands()[..., image.alpha]
    shown = alpha[alpha > 0]
    return bool(shown.size and (shown < shown.max()).mean() > 0.5)


def _percentiles(picked: list[int], count: int, piece: Pair) -> np.ndarray:
    """Bands × `_PERCENTILES`, of the pixels that have data. NaN where there are none."""
    found = np.full((len(picked), len(_PERCENTILES)), np.nan)
    for place, column in enumerate(values_with_data(piece, picked, count)):
        if column.size:
            step = column.size // _SAMPLED_PIXELS | 1
            found[place] = [
                column.min(),
                *np.percentile(column[::step].astype(float), _PERCENTILES[1:-1]),
                column.max(),
            ]
    return found


def _measured(pieces: Sequence[Pair], picked: list[int], count: int) -> np.ndarray:
    return np.array(all_or_faults(ordered_attempts(partial(_percentiles, picked, count), pieces)))


def _ranges(pieces: Sequence[Pair], picked: list[int], count: int) -> list[list[float]]:
    """From the lowest value to the highest, unless a few hot pixels or images would leave the rest faint."""
    table = _measured(pieces, picked, count)
    if (is_fill := np.isin(table[..., _LOWEST], _FILL_VALUES) | (table[..., _LOWEST] < -1e30)).any():
        piece, band = np.argwhere(is_fill)[0].tolist()
        raise DataError(
            f"{pieces[piece].image} holds {table[piece, band, _LOWEST]:g}, which usually means no data. "
            f"Tag it so, as with `gdal_edit -a_nodata`, or give the real values' {_RANGE_FLAG}."
        )
    _check_one_scale(pieces, table)
    is_seen = np.array([piece.split != "test" for piece in pieces])
    ranges = []
    for rows in table[is_seen if is_seen.any() else slice(None)].swapaxes(0, 1):
        rows = rows[np.isfinite(rows[:, 0])] if np.isfinite(rows[:, 0]).any() else np.zeros((1, len(_PERCENTILES)))
        low, high = np.percentile(rows[:, _LOW], 10), np.percentile(rows[:, _HIGH], 90)
        margin = high - low or math.inf
        ranges.append(_rounded(max(low - margin, rows[:, _LOWEST].min()), min(high + margin, rows[:, _HIGHEST].max())))
    return ranges


def _rounded(low: float, high: float) -> list[float]:
    """Outwards, so that a few more images seldom change it."""
    high = high if high > low else low + 1
    digits = 1 - math.floor(math.log10(high - low))
    return [
        round(turn(end * 10.0**digits) / 10.0**digits, digits) for turn, end in ((math.floor, low), (math.ceil, high))
    ]


def _check_one_scale(pieces: Sequence[Pair], table: np.ndarray) -> None:
    """Refuses files that fall into a dark set and a bright one, by their typical values and by their highest."""
    by_file: dict[Path, np.ndarray] = {}
    for piece, rows in zip(pieces, table, strict=True):
        if (rows[:, _HIGH] > rows[:, _LOW]).any():
            levels = np.nanmax(np.abs(rows[:, [_MEDIAN, _HIGH]]), axis=0)
            by_file[piece.image] = np.maximum(levels, by_file.get(piece.image, 0))
    files = sorted(by_file, key=lambda file: by_file[file][1])
    levels = np.array([by_file[file] for file in files]).reshape(-1, 2)
    below, above = np.maximum.accumulate(levels)[:-1], np.minimum.accumulate(levels[::-1])[::-1][1:]
    for place in np.flatnonzero((above >= _SCALE_GAP * below).all(axis=1)):
        raise DataError(
            f"{place + 1:,} images reach at most {below[place, 1]:g}, such as {files[place]}, and the other "
            f"{len(files) - place - 1:,} at least {above[place, 1]:g}, such as {files[place + 1]}. "
            f"Save them all on one scale. If they are on one already, give its {_RANGE_FLAG}."
        )


def _check_mixed_depths(of_kind: dict[_Kind, list[Pair]], may_be_photographs: bool, notes: list[str]) -> None:
    """Beside 8-bit photographs, deeper ones can be used only if they are as bright over their own type's range."""
    shallow = next(held[0].image for kind, held in of_kind.items() if kind.dtype == np.uint8)
    for kind, held in of_kind.items():
        if kind.dtype == np.uint8:
            continue
        table = np.nan_to_num(_measured(held, list(range(1, kind.count + 1)), kind.count))
        peaks, top = table[..., _HIGHEST].max(axis=1), 1 if kind.dtype.kind == "f" else np.iinfo(kind.dtype).max
        is_photograph = kind.dtype.kind != "i" and table.min() >= 0 and top / 2 < peaks.max() <= top
        if not (may_be_photographs and is_photograph and peaks.min() > top / 16):
            raise DataError(
                f"{shallow} has 8 bits, but {held[peaks.argmin()].image} holds {kind.dtype} up to {peaks.min():g}. "
                f"Save all images at one depth. If a number means the same in both, give their {_RANGE_FLAG}."
            )
        notes.append(f"{len(held):,} images are {kind.dtype} among 8-bit ones. Each is read over its type's range.")
