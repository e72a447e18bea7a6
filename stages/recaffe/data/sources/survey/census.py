"""What one mask holds: its values, and for each the evidence that it was painted and not blended."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from recaffe.data.parallel import all_or_faults, ordered_attempts
from recaffe.data.sources.blends import (
    NOISE,
    SAME_COLOUR,
    colours_of,
    in_between,
    is_mixture,
    offsets_from,
    on_colour_edge,
    picture_of,
    smooth,
    solid,
)
from recaffe.data.sources.masks import ANNOTATIONS, TRANSPARENT, Mask, Value, is_colour
from recaffe.data.sources.source import Pair
from recaffe.errors import DataError

_BRIGHT = 64
_MANY_VALUES = 16
_PATCH = 9
"""The fewest pixels that show a painted colour in a blended mask."""
_SOLID_AREA = 30
"""Solid pixels enough to show a class of its own, even close to another's colour."""


@dataclass(frozen=True, slots=True)
class Tally:
    value: Value
    pixels: int
    solid: int
    """Pixels inside an area of this value."""
    edge: int
    """Pixels where two other values meet."""
    smooth: int
    """Pixels inside an area of nearly this value."""

    @property
    def is_area(self) -> bool:
        return 10 * self.solid >= self.pixels

    def __add__(self, other: "Tally") -> "Tally":
        pixels, solid, edge = self.pixels + other.pixels, self.solid + other.solid, self.edge + other.edge
        return Tally(self.value, pixels, solid, edge, self.smooth + other.smooth)


@dataclass(frozen=True, slots=True)
class Census:
    path: Path
    split: str
    size: tuple[int, int]
    encoding: str
    tallies: list[Tally]
    """In a blended mask, one for each colour that was painted, with the pixels near it."""
    palette: dict[Value, Value]
    blended: bool
    drawn_on: str | None
    """For an image that EXIF turns: `upright` or `stored`, if the sizes or the outlines tell."""
    fits_both_ways: bool

    @property
    def values(self) -> list[Value]:
        return [tally.value for tally in self.tallies]

    @property
    def is_annotation(self) -> bool:
        return self.encoding in ANNOTATIONS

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
        tallies = _blended_tallies(mask, pixels, inside)
    else:
        tallies = _tallies(mask, pixels, inside, mask.count(in_between(mask.regions)), inside)
    drawn_on = None
    if image.orientation != 1 and not mask.upright and (len(ways) > 1 or image.size != image.stored_size):
        drawn_on = _better_fit(ways, image.pixels()) if len(ways) > 1 else next(iter(ways))
    return Census(
        pair.mask,
        pair.split,
        image.size,
        mask.encoding,
        tallies,
        dict(zip(mask.values, mask.colours or [], strict=False)),
        blended,
        drawn_on,
        len(ways) > 1,
    )


def take_censuses(pairs: list[Pair]) -> list[Census]:
    outcomes = ordered_attempts(take_census, pairs)
    censuses = all_or_faults(tqdm(outcomes, "Reading masks", len(pairs), leave=False, unit="mask", disable=None))
    if len(kinds := {census.is_annotation: census.path for census in censuses}) > 1:
        raise DataError(f"{kinds[True]} has outlines, but {kinds[False]} is a picture. Give masks of one kind.")

    # Alone, a mask with a speck of class 101 beside an area of class 100 looks like JPEG's noise.
    clean = totals([census for census in censuses if not census.blended])
    areas = {value for value, tally in clean.items() if isinstance(value, int) and tally.is_area}
    if sum(value + 1 in areas for value in areas) > 2:
        return [take_census(pair, True) if old.blended else old for pair, old in zip(pairs, censuses, strict=True)]
    return censuses


def totals(censuses: list[Census]) -> dict[Value, Tally]:
    summed: dict[Value, Tally] = {}
    for tally in (tally for census in censuses for tally in census.tallies):
        summed[tally.value] = summed[tally.value] + tally if tally.value in summed else tally
    return summed


def clusters(tallies: list[Tally]) -> list[list[Tally]]:
    """Near colours together, each group led by the one with most evidence."""
    tallies = sorted(tallies, key=lambda tally: (tally.solid, tally.pixels - tally.edge), reverse=True)
    colours = colours_of([tally.value for tally in tallies])
    reach = np.array([SAME_COLOUR if tally.solid >= _SOLID_AREA else NOISE for tally in tallies])
    is_clear = np.array([tally.value == TRANSPARENT for tally in tallies])
    waiting = np.arange(len(tallies))
    groups = []
    while len(waiting):
        near = np.abs(colours[waiting] - colours[waiting[0]]).max(axis=1) <= reach[waiting]
        near &= is_clear[waiting] == is_clear[waiting[0]]
        groups.append([tallies[index] for index in waiting[near]])
        waiting = waiting[~near]
    return groups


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
        value for value, count in zip(mask.values, wide, strict=True) if value in range(_BRIGHT // 2) and count > _PATCH
    ]
    if len(small) > 1:
        raise DataError(
            f"{path} holds class numbers such as {small[0]} and {small[1]}, which lossy compression has mixed up. "
            "Export the masks again as PNG."
        )


def _blended_tallies(mask: Mask, pixels: np.ndarray, inside: np.ndarray) -> list[Tally]:
    """Colours that fill an area; or that form lines and dots, and are no shade between two others."""
    picture = picture_of(mask.regions, mask.values)
    is_smooth = smooth(picture)
    counts = (pixels, inside, mask.count(on_colour_edge(picture) & ~is_smooth), mask.count(is_smooth))
    groups = clusters(_tallies(mask, *counts))
    sums = [sum(group[1:], group[0]) for group in groups]
    is_visible = np.array([max(total.smooth, _off_edge(total)) >= _PATCH for total in sums])
    leaders = colours_of([total.value for total in sums])
    painted = []
    for place, (group, total) in enumerate(zip(groups, sums, strict=True)):
        others = leaders[is_visible & (np.arange(len(sums)) != place)]
        is_shade = group[0].solid < _SOLID_AREA and is_mixture(leaders[place], others, NOISE / 2)
        is_one_colour = not mask.lossy and 2 * group[0].pixels >= max(total.pixels, _PATCH)
        if is_one_colour and (group[0].solid or not is_shade):
            painted.append(replace(total, smooth=total.pixels))  # However small, it is too uniform for a blend.
        elif is_visible[place] and (_has_peak(group) or not is_shade):
            painted.append(total)
    return painted


def _off_edge(tally: Tally) -> int:
    """The pixels in lines and dots; none if they are few beside those on edges."""
    count = tally.pixels - tally.edge
    return count if count >= 0.3 * tally.pixels else 0


def _has_peak(group: list[Tally]) -> bool:
    """A painted colour stands out among its neighbours, and the shades of a soft edge do not."""
    offsets = offsets_from(group[0].value, [tally.value for tally in group])
    pixels = np.array([tally.pixels for tally in group])
    return bool(2 * pixels[offsets <= SAME_COLOUR].sum() >= pixels.sum())


def _tallies(mask: Mask, *counts: np.ndarray) -> list[Tally]:
    return [Tally(*row) for row in zip(mask.values, *(count.tolist() for count in counts), strict=True)]


def _better_fit(ways: dict[str, np.ndarray], image: np.ndarray) -> str | None:
    """The way in which the mask's outlines lie on clearly stronger edges of the image."""
    contrast = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    strengths = {way: float(contrast[~solid(regions)].mean()) for way, regions in ways.items()}
    worse, better = sorted(strengths, key=strengths.__getitem__)
    return better if strengths[better] > 1.2 * strengths[worse] else None
