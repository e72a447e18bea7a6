"""From the values in a dataset's masks to its table of classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from recaffe.data.config import ClassConfig
from recaffe.data.sources.masks import BACKGROUND, IGNORE, TRANSPARENT, Named, Value, canonical, is_colour
from recaffe.data.sources.naming import is_background, loose
from recaffe.data.sources.survey.census import Census
from recaffe.data.sources.survey.meanings import (
    doubtful_colours,
    meanings,
    refuse_unrelated_encodings,
    value_list,
    value_order,
    void_values,
)
from recaffe.errors import DataError

_VOID_NAMES = (IGNORE, "ignore", "void")
_MANY_MASKS = 5


class Misfit(DataError):
    """A file of class names does not describe these masks."""

    def __init__(self, message: str, value: Value | None = None) -> None:
        super().__init__(message)
        self.value = value


@dataclass
class Table:
    classes: list[ClassConfig] = field(default_factory=list)
    ignore: list[Value] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def label_table(censuses: list[Census], names: list[Named], ignore: list[Value] | None) -> Table:
    """For annotations. Classes come in the order of `names`, or else of the alphabet."""
    labels = {value for census in censuses for value in census.values}
    backgrounds = sorted(label for label in map(str, labels) if is_background(label))
    ignored = [IGNORE, *(ignore or [])]
    kept = labels - {*backgrounds, *ignored}
    entries = {canonical(entry.name): entry for entry in names}
    if all(isinstance(label, int) for label in kept) and kept.isdisjoint(entries):
        numbered = enumerate(names, start=0 not in kept and not any(is_background(entry.name) for entry in names[:1]))
        entries = {place if entry.number is None else entry.number: entry for place, entry in numbered}
    places = {label: place for place, label in enumerate(entries)}
    others = sorted(kept, key=lambda label: (places.get(label, len(places)), value_order(label)))
    table = Table([_class_of(entries.get(label, Named(str(label))), label) for label in others], ignored)
    if backgrounds and BACKGROUND not in ignored:
        table.classes.insert(0, ClassConfig("background", list(dict.fromkeys([BACKGROUND, *backgrounds]))))
    spellings = defaultdict(list)
    for label in others:
        spellings[re.sub(r"[\s_-]|[.,;]$", "", loose(str(label)))].append(f'"{label}"')
    for alike in spellings.values():
        if len(alike) > 1:
            table.notes.append(f"{' and '.join(alike)} are separate classes. To join them, list both values in one.")
    return table


def declared_table(censuses: list[Census], names: list[Named], void: list[Value]) -> Table:
    """For a format that says what each number means."""
    meant = {*void, *(entry.number for entry in names)}
    for census in censuses:
        if unknown := [value for value in census.values if value not in meant]:
            raise DataError(
                f"{census.path} holds {value_list(unknown)}, which its dataset does not declare. "
                f"Mend the mask, or pass --ignore {unknown[0]}."
            )
    return Table([_class_of(entry, entry.number or 0) for entry in names if entry.number not in void], void)


def _class_of(entry: Named, value: Value) -> ClassConfig:
    return ClassConfig(entry.name, [value], str(entry.colour) if is_colour(entry.colour or 0) else None)


def value_table(censuses: list[Census], names: list[Named], ignore: list[Value] | None) -> Table:
    """For masks that are pictures. Values that stand for one class in different encodings are joined."""
    table = Table()
    meaning = meanings(censuses, names)
    members: dict[Value, list[Value]] = defaultdict(list)
    for value, meant in meaning.items():
        members[meant].append(value)
    joined = [census.renamed(meaning) for census in censuses]

    if ignore is None:
        ignored = void_values(joined, names)
    else:
        if absent := [value for value in ignore if value not in meaning]:
            raise DataError(f"--ignore names {absent[0]}, which no mask holds. They hold: {value_list(list(meaning))}.")
        ignored = {meaning[value] for value in ignore}
    for tally in doubtful_colours(joined):
        ignored.add(tally.value)
        table.notes.append(f"{tally.value} is ignored: its {tally.pixels:,} pixels look like a slip or a smear.")
    kept = sorted(members.keys() - ignored, key=value_order)
    if not names:
        refuse_unrelated_encodings(joined, kept)

    in_colour = all(census.encoding == "colour" for census in censuses) and any(map(is_colour, kept))

    def spelt(values: Iterable[Value]) -> list[Value]:
        """Among colours, a grey is written as one."""
        return [
            f"#{v:02x}{v:02x}{v:02x}" if in_colour and isinstance(v, int) else v
            for v in sorted(values, key=value_order)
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
    if ignore is None and not table.ignore and len(table.classes) > 2:
        table.notes.append("Every value is a class. If one marks pixels without a label, move it to `ignore`.")
    holders = Counter(value for census in joined for value in census.values)
    if len(joined) >= _MANY_MASKS and not names:
        lone = [
            (value, census)
            for census in joined
            for value in census.values
            if holders[value] == 1 and value not in ignored
        ]
        table.notes += [f"Only {census.path} holds {value}." for value, census in lone[:3]]
    return table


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
        if len(listed) == len(kept) + 1 and kept == list(range(len(kept))) and not is_background(listed[0]):
            raise Misfit(f'it has one name too many, so "{listed[0]}" is a title, or no mask holds "{listed[-1]}"')
        lacks_background = kept[-1] == len(listed) and not (
            is_background(listed[0]) or "background" in listed[0].lower()
        )
        numbered = dict(enumerate(listed, start=lacks_background))
    if 0 in kept:
        numbered.setdefault(0, "background")
    if unnamed := [meant for meant in kept if meant not in numbered]:
        unnamed = [meant for meant in unnamed if meant not in coloured] or unnamed
        raise Misfit(f"it has no name for {value_list(unnamed)}", unnamed[0])
    return _distinct_names({meant: numbered[meant] for meant in sorted(numbered.keys() - ignored, key=value_order)})


def _distinct_names(names: dict[Value, str]) -> dict[Value, str]:
    uses = Counter(names.values())
    return {meant: name if uses[name] == 1 else f"{name} ({meant})" for meant, name in names.items()}


def _default_names(kept: list[Value], spelt: Callable[[list[Value]], list[Value]]) -> dict[Value, str]:
    if len(kept) == 2 and kept[0] in (0, TRANSPARENT):
        return dict(zip(kept, ("background", "foreground"), strict=True))
    return {meant: f"class_{str(*spelt([meant])).lstrip('#')}" for meant in kept}


def _picture_colour(values: list[Value], palette: dict[Value, Value]) -> str | None:
    """Given only where the default, the class's first colour, is not the one that its masks show."""
    colour = palette.get(values[0])
    return str(colour) if colour is not None and is_colour(colour) and colour not in values else None


def fitting_table(
    censuses: list[Census], candidates: dict[str, list[Named]], is_given: bool, ignore: list[Value] | None
) -> Table:
    """The table under the first list of names that fits the masks. One that the user gave must fit."""
    build = label_table if censuses[0].is_annotation else value_table
    notes = []
    for origin, names in candidates.items():
        try:
            table = build(censuses, names, ignore)
        except Misfit as misfit:
            holders = (f", as in {census.path}" for census in censuses if misfit.value in census.values)
            found = f"{misfit}{next(holders, '')}"
            if is_given:
                remedy = 'Give each class a line with its number, such as "1, road".'
                raise DataError(f"{origin} does not fit the masks: {found}. {remedy}") from None
            notes.append(f"{origin} is not used: {found}.")
        else:
            table.notes[:0] = [f"Class names follow {origin}."] if origin else []
            return table
    table = build(censuses, [], ignore)
    table.notes[:0] = notes
    return table
