"""The colours that a blended mask was painted with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recaffe.data.sources.blends import (
    NOISE,
    SAME_COLOUR,
    colours_of,
    is_mixture,
    offsets_from,
    on_colour_edge,
    picture_of,
    smooth,
    solid,
)
from recaffe.data.sources.masks import TRANSPARENT, Mask, Value

CLEARLY_APART = 16
PATCH = 9
"""The fewest pixels that show a painted colour in a blended mask."""
_SMEAR = 64
"""JPEG invents colours where thin things meet, over up to a block's pixels."""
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


def clusters(tallies: list[Tally]) -> list[list[Tally]]:
    """Near colours together, each group led by the one with most evidence."""
    tallies = sorted(tallies, key=lambda tally: (tally.solid, tally.pixels - tally.edge), reverse=True)
    colours = colours_of([tally.value for tally in tallies])
    reach = np.array([SAME_COLOUR if tally.solid >= _SOLID_AREA else NOISE for tally in tallies])
    is_clear = np.array([tally.value == TRANSPARENT for tally in tallies])
    waiting = np.arange(len(tallies))
    groups = []
    while len(waiting):
        offsets = colours[waiting] - colours[waiting[0]]
        near = np.abs(offsets).max(axis=1) <= reach[waiting]
        near &= is_clear[waiting] == is_clear[waiting[0]]
        groups.append([tallies[index] for index in waiting[near]])
        waiting = waiting[~near]
    return groups


def painted_tallies(mask: Mask) -> list[Tally]:
    """Colours that fill an area; or that form lines and dots, and are no shade between two others."""
    picture = picture_of(mask.regions, mask.values)
    is_smooth = smooth(picture)
    counts = (
        mask.count(),
        mask.count(solid(mask.regions)),
        mask.count(on_colour_edge(picture) & ~is_smooth),
        mask.count(is_smooth),
    )
    groups = clusters(tallies_of(mask, *counts))
    sums = [sum(group[1:], group[0]) for group in groups]
    is_visible = np.array([max(total.smooth, _off_edge(total)) >= PATCH for total in sums])
    leaders = colours_of([total.value for total in sums])
    painted = []
    for place, (group, total) in enumerate(zip(groups, sums, strict=True)):
        others = leaders[is_visible & (np.arange(len(sums)) != place)]
        is_shade = group[0].solid < _SOLID_AREA and is_mixture(leaders[place], others, NOISE / 2)
        is_one_colour = not mask.lossy and 2 * group[0].pixels >= max(total.pixels, PATCH)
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


def tallies_of(mask: Mask, *counts: np.ndarray) -> list[Tally]:
    return [Tally(*row) for row in zip(mask.values, *(count.tolist() for count in counts), strict=True)]


def new_colours(mask: Mask, known: Sequence[Value]) -> list[Value]:
    """Those that the survey would have made classes of, had it seen this mask."""

    def is_new(tally: Tally) -> bool:
        reach = CLEARLY_APART if tally.solid >= _SOLID_AREA else NOISE
        is_shade = is_mixture(colours_of([tally.value])[0], colours_of(known), NOISE)
        is_accident = tally.smooth < PATCH and (is_shade or (mask.lossy and _off_edge(tally) < _SMEAR))
        return bool(offsets_from(tally.value, known).min() > reach) and not is_accident

    return [tally.value for tally in painted_tallies(mask) if is_new(tally)]
