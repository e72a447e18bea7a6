"""From the values in a dataset's masks to its table of classes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from recaffe.data.annotations import BACKGROUND, IGNORE
from recaffe.data.config import ClassConfig
from recaffe.data.masks import TRANSPARENT, Value, canonical, colour_value, is_colour, rgb_of
from recaffe.data.overlays import voc_colour
from recaffe.data.survey.census import Census, Tally, totals
from recaffe.data.survey.names import Named
from recaffe.errors import DataError

_VOC_INDICES = {colour_value(*voc_colour(index)): index for index in (*range(64), 255)}
_FOREGROUNDS = {1, 255, 65535}
_VOID_NAMES = (IGNORE, "ignore", "void")
_SMALL = 64
"""Numbers below this are class indices; greys above it were chosen to be seen."""
_STRAY_PIXELS = 12
_RARE_SHARE = 0.002


class Misfit(DataError):
    """A file of class names does not describe these masks."""


@dataclass
class Table:
    classes: list[ClassConfig] = field(default_factory=list)
    ignore: list[Value] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def label_table(censuses: list[Census], names: list[Named], ignore: list[Value] | None) -> Table:
    """For LabelMe and COCO files. Classes come in the order of `names`, or else of the alphabet."""
    labels = {value for census in censuses for value in census.values}
    backgrounds = sorted(label for label in map(str, labels) if label.strip("_").lower() == "background")
    ignored = [IGNORE, *(ignore or [])]
    places = {canonical(entry.name): place for place, entry in enumerate(names)}
    others = sorted(labels - {*backgrounds, *ignored}, key=lambda label: (places.get(label, len(places)), str(label)))
    table = Table([ClassConfig(str(label), [label]) for label in others], ignored)
    if backgrounds and BACKGROUND not in ignored:
        table.classes.insert(0, ClassConfig("background", list(dict.fromkeys([BACKGROUND, *backgrounds]))))
    spellings = defaultdict(list)
    for label in others:
        spellings[str(label).casefold()].append(f'"{label}"')
    for alike in spellings.values():
        if len(alike) > 1:
            table.notes.append(f"{' and '.join(alike)} are separate classes. To join them, list both values in one.")
    return table


def value_table(censuses: list[Census], names: list[Named], ignore: list[Value] | None) -> Table:
    """For masks that are pictures. Values that stand for one class in different encodings are joined."""
    table = Table()
    meaning = _meanings(censuses, names)
    members: dict[Value, list[Value]] = defaultdict(list)
    for value, meant in meaning.items():
        members[meant].append(value)
    joined = [census.renamed(meaning) for census in censuses]

    if ignore is None:
        ignored = _void_values(joined, names)
    else:
        if absent := [value for value in ignore if value not in meaning]:
            raise DataError(f"--ignore names {absent[0]}, which no mask holds. They hold: {_listed(list(meaning))}.")
        ignored = {meaning[value] for value in ignore}
    for tally in _doubtful_colours(joined):
        ignored.add(tally.value)
        table.notes.append(f"{tally.value} is ignored: its {tally.pixels:,} pixels look like a slip or a smear.")
    kept = sorted(members.keys() - ignored, key=_order)
    _refuse_unrelated_encodings(joined, kept)

    in_colour = all(census.encoding == "colour" for census in censuses) and any(map(is_colour, kept))

    def spelt(values: Iterable[Value]) -> list[Value]:
        """Among colours, a grey is written as one."""
        return [
            f"#{v:02x}{v:02x}{v:02x}" if in_colour and isinstance(v, int) else v for v in sorted(values, key=_order)
        ]

    class_names = _named(kept, members, ignored, names) if names else _default_names(kept, spelt)
    if ignore is None and len(class_names) > 2:
        ignored |= {meant for meant, name in class_names.items() if name.lower() in _VOID_NAMES}
    shown = {index: colour for census in censuses for index, colour in census.palette.items()}
    for meant, name in class_names.items():
        if meant not in ignored:
            values = spelt(members.get(meant, [meant]))
            table.classes.append(ClassConfig(name, values, _picture_colour(values, shown)))
    table.ignore = spelt(value for meant in ignored for value in members.get(meant, [meant]))
    return table


def _meanings(censuses: list[Census], names: list[Named]) -> dict[Value, Value]:
    """For each value, the one that leads its class: its index where a palette or a list of names gives one."""
    indices = {value for census in censuses if census.encoding != "colour" for value in census.values}
    found = {value for census in censuses for value in census.values}
    links = {colour: index for census in censuses for index, colour in census.palette.items()}
    if any(isinstance(value, int) and 0 < value < _SMALL for value in found):
        listed = [(entry.colour, place if entry.number is None else entry.number) for place, entry in enumerate(names)]
        links |= {colour: index for colour, index in listed if colour is not None}
    in_colour = {value for census in censuses if census.encoding == "colour" for value in census.values}
    if any(map(is_colour, in_colour)) and in_colour <= _VOC_INDICES.keys() and indices <= {*_VOC_INDICES.values()}:
        links = _VOC_INDICES | links
    taken = set(links.values())
    meaning = {value: value if value in taken else links.get(value, value) for value in found}

    files = [{meaning[value] for value in census.values} for census in censuses]
    if not any({0, TRANSPARENT} <= held for held in files):
        meaning = {value: 0 if meant == TRANSPARENT else meant for value, meant in meaning.items()}
        files = [{meaning[value] for value in census.values} for census in censuses]

    # Foreground is 1 in some masks, 255 in others, and one colour in others still.
    foregrounds = set(meaning.values()) - {0}
    others = foregrounds - _FOREGROUNDS
    is_one_colour = len(others) == 1 and all(map(is_colour, others)) and not in_colour & _FOREGROUNDS
    if all(len(held - {0}) <= 1 for held in files) and (not others or is_one_colour):
        return {value: meant and min(foregrounds, key=_order) for value, meant in meaning.items()}
    return meaning


def _void_values(censuses: list[Census], names: list[Named]) -> set[Value]:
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
            f"{holders[0].path} holds only 0 and {top}, while {other.path} holds {_listed(other.values)}. "
            f"Pass --ignore {top} if it marks pixels to leave out, or --ignore none if it is a class."
        )
    return void | {top}


def _doubtful_colours(censuses: list[Census]) -> list[Tally]:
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


def _refuse_unrelated_encodings(censuses: list[Census], kept: list[Value]) -> None:
    indices = {value for value in kept if isinstance(value, int) and 0 < value < _SMALL // 4}
    visible = {value for value in kept if max(rgb_of(value)) >= _SMALL and (is_colour(value) or len(kept) < 16)} - {255}
    with_indices = [census for census in censuses if indices.intersection(census.values)]
    with_visible = [census for census in censuses if visible.intersection(census.values)]
    if with_indices and with_visible and not any(visible.intersection(census.values) for census in with_indices):
        first, second = with_indices[0], with_visible[0]
        if first.encoding != second.encoding or len(first.values) > 2:
            raise DataError(
                f"{first.path} holds {_listed(first.values)}, and {second.path} holds {_listed(second.values)}. "
                'Nothing tells which belong together. Pass --class-names FILE, with lines such as "1, road, #804080".'
            )


def _named(
    kept: list[Value], members: dict[Value, list[Value]], ignored: set[Value], names: list[Named]
) -> dict[Value, str]:
    """Names by colour or by number. Numbered classes that no mask holds stay, so that indices keep their meaning."""
    by_colour = {entry.colour: entry.name for entry in names}
    coloured = {meant: by_colour[value] for meant in kept for value in members[meant] if value in by_colour}
    if len(coloured) == len(kept):
        return _distinct_names(coloured)
    listed = [entry.name for entry in names if entry.name != IGNORE]
    numbered: dict[Value, str] = {entry.number: entry.name for entry in names if entry.number is not None}
    if not numbered and len(kept) == 2 and kept[0] == 0 and len(listed) <= 2:
        return dict(zip(kept, ["background", *listed][-2:], strict=True))
    if not numbered:
        lacks_background = kept[-1] == len(listed) and "background" not in listed[0].lower()
        numbered = dict(enumerate(listed, start=lacks_background))
    if 0 in kept:
        numbered.setdefault(0, "background")
    if unnamed := [meant for meant in kept if meant not in numbered]:
        raise Misfit(f"it has no name for {_listed([meant for meant in unnamed if meant not in coloured] or unnamed)}")
    return _distinct_names({meant: numbered[meant] for meant in sorted(numbered.keys() - ignored, key=_order)})


def _distinct_names(names: dict[Value, str]) -> dict[Value, str]:
    given = list(names.values())
    return {meant: name if given.count(name) == 1 else f"{name} ({meant})" for meant, name in names.items()}


def _default_names(kept: list[Value], spelt: Callable[[list[Value]], list[Value]]) -> dict[Value, str]:
    if len(kept) == 2 and kept[0] in (0, TRANSPARENT):
        return dict(zip(kept, ("background", "foreground"), strict=True))
    return {meant: f"class_{str(*spelt([meant])).lstrip('#')}" for meant in kept}


def _picture_colour(values: list[Value], palette: dict[Value, Value]) -> str | None:
    """Given only where the default, the class's first colour, is not the one that its masks show."""
    colour = palette.get(values[0])
    return str(colour) if colour is not None and is_colour(colour) and colour not in values else None


def _order(value: Value) -> tuple[int, Value]:
    return (0, value) if value == TRANSPARENT else (1, value) if isinstance(value, int) else (2, value)


def _listed(values: list[Value]) -> str:
    return ", ".join(map(str, sorted(values, key=_order)[:8])) + (", …" if len(values) > 8 else "")


def fitting_table(
    censuses: list[Census], candidates: dict[Path, list[Named]], is_given: bool, ignore: list[Value] | None
) -> Table:
    """The table under the first file of names that fits the masks. One that the user gave must fit."""
    build = label_table if censuses[0].is_annotation else value_table
    notes = []
    for path, names in candidates.items():
        try:
            table = build(censuses, names, ignore)
        except Misfit as misfit:
            if is_given:
                raise DataError(f"{path} does not fit the masks: {misfit}. Give each class a line.") from None
            notes.append(f"{path} is not used: {misfit}.")
        else:
            table.notes.insert(0, f"Class names follow {path}.")
            return table
    table = build(censuses, [], ignore)
    table.notes[:0] = notes
    return table
