"""What one mask holds: its values, and for each the evidence that it was painted and not blended."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from recaffe.data.images import Raster
from recaffe.data.parallel import all_or_faults, ordered_attempts
from recaffe.data.sources.blends import (
    colours_of,
    in_between,
    solid,
)
from recaffe.data.sources.masks import BLANK, PICTURES, Mask, Value, is_colour
from recaffe.data.sources.painted import PATCH, Tally, painted_tallies, tallies_of
from recaffe.data.sources.source import Pair
from recaffe.errors import DataError

_BRIGHT = 64
_MANY_VALUES = 16


@dataclass(frozen=True, slots=True)
class Census:
    pair: Pair
    size: tuple[int, int]
    encoding: str
    tallies: list[Tally]
    """In a blended mask, one for each colour that was painted, with the pixels near it."""
    palette: dict[Value, Value]
    blended: bool
    drawn_on: str | None
    """For an image that EXIF turns: `upright` or `stored`, if the sizes or the outlines tell."""
    fits_both_ways: bool
    nodata: Value | None
    classes: tuple[str, ...]
    """That a prediction names."""

    @property
    def path(self) -> str:
        return self.pair.place

    @property
    def values(self) -> list[Value]:
        return [tally.value for tally in self.tallies]

    @property
    def is_annotation(self) -> bool:
        return self.encoding not in PICTURES

    def by_colour(self) -> "Census":
        if self.encoding != "palette":
            return self
        return replace(self.renamed(self.palette), palette={}, encoding="colour")

    def renamed(self, names: dict[Value, Value]) -> "Census":
        if all(names.get(value, value) == value for value in self.values):
            return self
        tallies = [replace(tally, value=names.get(tally.value, tally.value)) for tally in self.tallies]
        return replace(self, tallies=list(totals([replace(self, tallies=tallies)]).values()))


def take_census(pair: Pair, holds_indices: bool = False) -> Census:
    """`holds_indices` says that near greys are classes of their own, unless the file's format is lossy."""
    image, mask, ways = pair.read()
    pixels, inside = mask.count(), mask.count(solid(mask.regions))
    is_exact = mask.is_annotation or (holds_indices and not mask.lossy and not any(map(is_colour, mask.values)))
    blended = not is_exact and _is_blended(mask.by_colour(), pixels, inside, pair.mask)
    if blended:
        mask = mask.by_colour()
        tallies = painted_tallies(mask)
    else:
        tallies = tallies_of(mask, pixels, inside, mask.count(in_between(mask.regions)), inside)
    drawn_on = None
    if image.orientation != 1 and not mask.upright and (len(ways) > 1 or image.size != image.stored_size):
        drawn_on = better_fit(ways, image) if len(ways) > 1 else next(iter(ways))
    return Census(
        pair,
        image.size,
        mask.encoding,
        tallies,
        dict(zip(mask.values, mask.colours or [], strict=False)),
        blended,
        drawn_on,
        len(ways) > 1,
        mask.nodata,
        mask.classes,
    )


def take_censuses(pairs: Iterable[Pair], expected: int) -> list[Census]:
    outcomes = ordered_attempts(take_census, pairs)
    censuses = all_or_faults(tqdm(outcomes, "Reading masks", expected, leave=False, unit="mask", disable=None))
    if len(kinds := {census.is_annotation: census.pair.mask for census in censuses if census.encoding != BLANK}) > 1:
        raise DataError(f"{kinds[True]} has outlines, but {kinds[False]} is a picture. Give masks of one kind.")

    # Alone, a mask with a speck of class 101 beside an area of class 100 looks like JPEG's noise.
    clean = totals([census for census in censuses if not census.blended])
    areas = {value for value, tally in clean.items() if isinstance(value, int) and tally.is_area}
    if sum(value + 1 in areas for value in areas) > 2:
        return [take_census(old.pair, True) if old.blended else old for old in censuses]
    return censuses


def totals(censuses: list[Census]) -> dict[Value, Tally]:
    summed: dict[Value, Tally] = {}
    for tally in (tally for census in censuses for tally in census.tallies):
        summed[tally.value] = summed[tally.value] + tally if tally.value in summed else tally
    return summed


def _is_blended(mask: Mask, pixels: np.ndarray, inside: np.ndarray, path: Path) -> bool:
    colours = colours_of(mask.values)
    if colours.max() > 255 or colours.min() < 0:  # Numbers beyond 8 bits are classes, never shades.
        return False
    if len(mask.values) > 4 * _MANY_VALUES and np.ptp(colours) > 2 * _BRIGHT and 20 * inside.sum() < pixels.sum():
        raise DataError(
            f"{path} has {len(mask.values):,} values and no flat areas, as a photograph has. "
            "Check that --images and --masks are the right way round, and hold nothing else."
        )
    if mask.lossy:
        _refuse_compressed_indices(mask, path)
        return True
    is_area = 10 * inside >= pixels
    areas, specks = colours[is_area], colours[~is_area]
    if not len(areas) or colours.max() < _BRIGHT:
        return False
    if len(specks) > max(_MANY_VALUES, 2 * len(areas)):
        return True
    # A JPEG that was saved again as PNG has specks of 254 in its areas of 255, and of 1 in its areas of 0.
    bright = areas[areas.max(axis=1) >= _BRIGHT]
    return len(areas) <= _MANY_VALUES and bool((np.abs(specks[:, None] - bright).max(axis=2) <= 3).any())


def _refuse_compressed_indices(mask: Mask, path: Path) -> None:
    """Wide flat areas of two small numbers are classes that lie closer together than JPEG's noise."""
    wide = mask.count(cv2.erode(solid(mask.regions).view(np.uint8), np.ones((5, 5), np.uint8)) > 0)
    small = [
        value for value, count in zip(mask.values, wide, strict=True) if value in range(_BRIGHT // 2) and count > PATCH
    ]
    if len(small) > 1:
        raise DataError(
            f"{path} holds class numbers such as {small[0]} and {small[1]}, which lossy compression has mixed up. "
            "Export the masks again as PNG."
        )


def better_fit(ways: dict[str, np.ndarray], image: Raster) -> str | None:
    """The way in which the mask's outlines are far shorter, or lie on clearly stronger edges of the image."""
    outlines = {way: ~solid(regions) for way, regions in ways.items()}
    shorter, longer = sorted(outlines, key=lambda way: outlines[way].sum())
    if not outlines[shorter].any():
        return None
    if outlines[longer].sum() > 2 * outlines[shorter].sum():
        return shorter
    values = np.nan_to_num(image.bands()[..., image.data_bands[:3]].astype(np.float32))
    contrast = np.atleast_3d(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))).max(axis=2)
    strengths = {way: float(contrast[outline].mean()) for way, outline in outlines.items()}
    worse, better = sorted(strengths, key=strengths.__getitem__)
    return better if strengths[better] > 1.2 * strengths[worse] else None
