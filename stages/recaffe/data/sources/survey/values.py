"""Which values in a dataset's masks were meant: palettes by index or by colour, and blends set aside."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from recaffe.data.sources.blends import NOISE, colours_of, is_mixture, offsets_from
from recaffe.data.sources.masks import NODATA, TRANSPARENT, Value
from recaffe.data.sources.painted import CLEARLY_APART, Tally, clusters
from recaffe.data.sources.survey.census import Census, totals
from recaffe.errors import DataError, listed

_MOST_PAINTED_COLOURS = 64
_SMALLEST_AREA = 9


def palette_reading(censuses: list[Census]) -> str:
    """Whether `indices` or `colours` mean the same from file to file."""
    files = [census for census in censuses if census.palette]
    colours_at: dict[Value, dict[Value, Census]] = defaultdict(dict)
    indices_of = defaultdict(set)
    for census in files:
        for index, colour in census.palette.items():
            colours_at[index].setdefault(colour, census)
            indices_of[colour].add(index)
    if any(census.blended and census.encoding == "palette" for census in censuses):
        return "colours"
    disputed = [index for index, colours in colours_at.items() if len(colours) > 1]
    if not disputed:
        # A palette with white at index 0 must not swap the classes of the plain black and white masks beside it.
        plain = {value for census in censuses if not census.palette for value in census.values}
        swapped = any(colour in colours_at and colour not in indices_of[colour] for colour in plain & indices_of.keys())
        return "colours" if swapped and plain <= indices_of.keys() else "indices"

    # A palette that a tool fits to each picture has no unused entries between the used ones.
    has_gaps = any(set(census.palette) != set(range(len(census.palette))) for census in files)
    if any(len(indices) > 1 for indices in indices_of.values()) and len(indices_of) <= 2 * len(colours_at) + 8:
        return "colours"
    if has_gaps or len(indices_of) > len(files) + len(colours_at):
        return "indices"
    (first_colour, first), (second_colour, second), *_ = colours_at[disputed[0]].items()
    raise DataError(
        f"The index {disputed[0]} has the colour {first_colour} in {first.path}, but {second_colour} in {second.path}. "
        "Pass --palettes colours if a colour means the same in every mask, or --palettes indices if an index does."
    )


def without_nodata(censuses: list[Census], notes: list[str]) -> tuple[list[Census], bool]:
    """And whether there was any. GDAL's tools often tag the background, which shows where one class is all the rest."""
    tagged = {census.nodata for census in censuses if census.nodata is not None}
    others = {value for census in censuses for value in census.values if value not in (census.nodata, NODATA)}
    if tagged and len(others) == 1:
        notes.append(f"The masks call {listed(tagged)} nodata. It is a class here, as they hold only one other value.")
        censuses, tagged = [replace(census, nodata=None) for census in censuses], set()
    if not tagged and not any(NODATA in census.values for census in censuses):
        return censuses, False
    notes.append(
        f'The masks\' nodata ({listed(tagged or ["NaN"])}) is ignored. If it is a class, move "nodata" to one.'
    )

    def with_data(census: Census) -> Census:
        tallies = [tally for tally in census.tallies if tally.value not in (census.nodata, NODATA)]
        return replace(census, tallies=tallies, palette={k: v for k, v in census.palette.items() if k != census.nodata})

    return list(map(with_data, censuses)), True


def without_blends(censuses: list[Census], named: set[Value | None]) -> tuple[list[Census], list[Value]]:
    """The same censuses with one value for each painted colour, and the values of clean masks that are only blends.

    A value that is `named` as a class is no blend, however thin.
    """
    clean = totals([census for census in censuses if not census.blended])
    blends = {value for value in _edge_shades(clean) if value not in named}
    exact = [value for value in clean if value not in blends]

    names = _painted_colours([census for census in censuses if census.blended], exact)

    def cleaned(census: Census) -> Census:
        if census.blended:
            return census.renamed(names)
        return replace(census, tallies=[tally for tally in census.tallies if tally.value not in blends])

    return [cleaned(census) for census in censuses], sorted(blends, key=str)


def _painted_colours(censuses: list[Census], exact: list[Value]) -> dict[Value, Value]:
    """For each value in the blended masks, the colour that was painted. JPEG moves it a little in each file."""
    groups = clusters(list(totals(censuses).values()))
    painted = list(exact)
    for group in groups:
        leader = group[0].value
        others = colours_of([*exact, *(other[0].value for other in groups if other is not group)])
        is_thin = sum(tally.smooth for tally in group) < _SMALLEST_AREA
        is_shade = is_thin and is_mixture(colours_of([leader])[0], others, NOISE / 2)
        is_known = (offsets_from(leader, exact) <= CLEARLY_APART).any() and (leader != TRANSPARENT or leader in exact)
        if not is_shade and not is_known:
            painted.append(leader)
    names: dict[Value, Value] = {}
    for group in groups:
        leader = group[0].value
        nearest = leader if leader in painted else painted[offsets_from(leader, painted).argmin()]
        names |= {tally.value: nearest for tally in group}
    return names


def _edge_shades(tallies: dict[Value, Tally]) -> set[Value]:
    """Values that lie only where two others meet, and between them in colour too."""
    areas = colours_of([value for value, tally in tallies.items() if tally.is_area])
    thin = [value for value, tally in tallies.items() if not tally.is_area and 2 * tally.edge >= tally.pixels]
    if not 2 <= len(areas) <= _MOST_PAINTED_COLOURS or areas.max() > 255:
        return set()
    shades = [value for value in thin if is_mixture(colours_of([value])[0], areas)]
    # Class indices lie close together, so a thin one is no shade between 0 and the 255 of void.
    gaps = np.abs(colours_of(shades)[:, None] - areas).max(axis=2).min(axis=1)
    return set(shades) if (gaps >= CLEARLY_APART).any() else set()
