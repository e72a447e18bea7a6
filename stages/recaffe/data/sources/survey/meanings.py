"""What the values in masks mean: which stand for one class, and which for none."""

import math
from itertools import combinations

from recaffe.data.overlays import voc_colour
from recaffe.data.sources.blends import offsets_from
from recaffe.data.sources.masks import TRANSPARENT, Named, Value, colour_value, is_colour, rgb_of
from recaffe.data.sources.painted import Tally
from recaffe.data.sources.survey.census import Census, totals
from recaffe.errors import DataError, listed

_VOC_INDICES = {colour_value(*voc_colour(index)): index for index in (*range(64), 255)}
_FOREGROUNDS = {1, 255, 65535}
_SMALL = 64
"""Numbers below this are class indices; greys above it were chosen to be seen."""
_FEW = 16
_STRAY_PIXELS = 12
_RARE_SHARE = 0.002


def meanings(censuses: list[Census], names: list[Named]) -> dict[Value, Value]:
    """For each value, the one that leads its class: its index, where a palette or a list of names gives one."""
    found = sorted(totals(censuses), key=value_order)
    links = _colour_indices(censuses, names)
    indices = set(links.values())
    meaning = {value: value if value in indices else links.get(value, value) for value in found}

    def join_unless_they_meet(value: Value, leader: Value) -> None:
        if not any({value, leader} <= {meaning[held] for held in census.values} for census in censuses):
            meaning.update({other: leader for other, meant in meaning.items() if meant == value})

    if TRANSPARENT in meaning.values():
        join_unless_they_meet(TRANSPARENT, 0)
    bright = [value for value in found if meaning[value] == value and _is_bright(value)]
    if len(found) <= _FEW:  # One tool's white is 254, and another's 255.
        for value, leader in combinations(bright, 2):
            if offsets_from(value, [leader]) <= 2:
                join_unless_they_meet(value, meaning[leader])

    # Foreground is 1 in some masks, 255 in others, and one colour in others still.
    foregrounds = set(meaning.values()) - {0}
    others = foregrounds - _FOREGROUNDS
    is_one_colour = len(others) == 1 and all(map(is_colour, others)) and not _held_in_colour(censuses) & _FOREGROUNDS
    is_binary = all(len({meaning[held] for held in census.values} - {0}) <= 1 for census in censuses)
    if is_binary and (not others or is_one_colour):
        return {value: meant and min(foregrounds, key=value_order) for value, meant in meaning.items()}
    return meaning


def _colour_indices(censuses: list[Census], names: list[Named]) -> dict[Value, Value]:
    """The index that a colour stands for: by the list of names, by the masks' palettes, or by PASCAL VOC's."""
    links = {colour: index for census in censuses for index, colour in census.palette.items()}
    if any(isinstance(value, int) and 0 < value < _SMALL for value in totals(censuses)):
        for place, entry in enumerate(names):
            if entry.colour is not None:
                links[entry.colour] = place if entry.number is None else entry.number
    colours = _held_in_colour(censuses)
    indices = {value for census in censuses if census.encoding != "colour" for value in census.values}
    if any(map(is_colour, colours)) and colours <= _VOC_INDICES.keys() and indices <= set(_VOC_INDICES.values()):
        return {**_VOC_INDICES, **links}
    return links


def _is_bright(value: Value) -> bool:
    """A clear colour or a white. Other greys may be class indices, which lie close together."""
    return max(rgb_of(value)) >= _SMALL if is_colour(value) else value in range(250, 256)


def _held_in_colour(censuses: list[Census]) -> set[Value]:
    return {value for census in censuses if census.encoding == "colour" for value in census.values}


def void_values(censuses: list[Census], names: list[Named]) -> set[Value]:
    """The top of the range is void beside small indices. Beside only 0, or among greys, it is a class."""
    found = {value for census in censuses for value in census.values}
    numbers = {value for value in found if isinstance(value, int)}
    void: set[Value] = {number for number in numbers if number < 0}
    if TRANSPARENT in found and len(found) > 2 and not _is_ground(TRANSPARENT, censuses):
        void.add(TRANSPARENT)
    top = 65535 if 65535 in numbers else 255
    indices = {number for number in numbers if 0 <= number < top}
    if top not in numbers or len(indices) < 2 or any(top in (entry.number, entry.colour) for entry in names):
        return void
    if max(numbers) > top or top - 1 in numbers or max(indices) >= max(_SMALL, 8 * len(indices)):
        return void
    holders = [census for census in censuses if top in census.values]
    if all(set(census.values) <= {0, top} for census in holders) and any(0 in census.values for census in holders):
        other = next(census for census in censuses if not set(census.values) <= {0, top})
        raise DataError(
            f"{holders[0].path} holds only 0 and {top}, while {other.path} holds {value_list(other.values)}. "
            f"Pass --ignore {top} if it marks pixels to leave out, or --ignore none if it is a class."
        )
    return void | {top}


def doubtful_colours(censuses: list[Census]) -> list[Tally]:
    """A few stray pixels; or, in blended masks, a rare colour with no body, as JPEG makes of thin things."""
    colours = [tally for tally in totals(censuses).values() if is_colour(tally.value)]
    in_clean_masks = totals([census for census in censuses if not census.blended])
    rare = _RARE_SHARE * sum(math.prod(census.size) for census in censuses)
    strays = [tally for tally in colours if tally.pixels < _STRAY_PIXELS and not tally.solid]
    thin = [tally for tally in colours if tally.value not in in_clean_masks and 10 * tally.smooth < tally.pixels < rare]
    doubtful = list(dict.fromkeys(strays + thin))
    return doubtful if len(totals(censuses)) - len(doubtful) >= 2 else []


def _is_ground(value: Value, censuses: list[Census]) -> bool:
    """Whether it covers more than black does, so that black is something drawn on it."""
    tallies = totals(censuses)
    return tallies[value].pixels > tallies[0].pixels


def refuse_unrelated_encodings(censuses: list[Census], kept: list[Value]) -> None:
    indices = {value for value in kept if isinstance(value, int) and 0 < value < _FEW}
    visible = {value for value in kept if max(rgb_of(value)) >= _SMALL and (is_colour(value) or len(kept) < _FEW)} - {
        255
    }
    with_indices = [census for census in censuses if indices.intersection(census.values)]
    with_visible = [census for census in censuses if visible.intersection(census.values)]
    if with_indices and with_visible and not any(visible.intersection(census.values) for census in with_indices):
        first, second = with_indices[0], with_visible[0]
        if first.encoding != second.encoding or len(first.values) > 2:
            raise DataError(
                f"{first.path} holds {value_list(first.values)}, and {second.path} holds {value_list(second.values)}. "
                'Nothing tells which belong together. Pass --class-names FILE, with lines such as "1, road, #804080".'
            )


def value_order(value: Value) -> tuple[int, Value]:
    return (0, value) if value == TRANSPARENT else (1, value) if isinstance(value, int) else (2, value)


def value_list(values: list[Value]) -> str:
    return listed(sorted(values, key=value_order), 8)
