"""Which of a model's classes each value in someone's masks stands for."""

import re
from collections.abc import Collection, Sequence

from recaffe.data.config import ClassConfig, DatasetConfig
from recaffe.data.sources.masks import BACKGROUND, Value, canonical, colour_value
from recaffe.data.sources.naming import is_background
from recaffe.data.sources.survey.meanings import value_order
from recaffe.errors import ConfigError, DataError, listed, suggestion
from recaffe.segmentation.model_folder import ModelCard

Meanings = dict[Value, int | None]
"""Each value's class, or None if it is ignored."""

_MADE_UP_NAME = re.compile(r"class_\w+|background|foreground")
"""As the survey calls the classes of masks that come without names."""


def matched(
    found: DatasetConfig, held: Collection[Value], card: ModelCard, own: Meanings, by: str | None
) -> tuple[Meanings, str]:
    """For the survey's table, of whose values the masks hold some. `own` is the model's. Also says how they matched.

    Names that the files give come first. They yield to values only where the model has the very same ones, and no name
    says otherwise: then its classes were merely renamed.
    """
    entries = [entry for entry in found.classes if not set(held).isdisjoint(_values(entry))]
    by_name = _by_name(entries, card.classes, own)
    strangers = [entry for entry in entries if _values(entry)[0] not in by_name]
    has_names = any(not _MADE_UP_NAME.fullmatch(entry.name) for entry in found.classes)
    is_renamed = by_name.items() <= own.items() and _all_values(found.classes) == own.keys() - _ignored(own)
    if by == "names" or (not by and has_names and not (strangers and is_renamed)):
        if strangers:
            raise DataError(
                f"The masks have classes that the model lacks: {listed(entry.name for entry in strangers)}. "
                f"It has: {listed(card.classes, 40)}. To leave one out, pass --ignore {_values(strangers[0])[0]}. "
                f'If it only has another name, pass --rename "{strangers[0].name}=NAME".'
            )
        return dict.fromkeys(map(canonical, found.ignore)) | by_name, "their names"

    # Masks of 0 and 255 show a foreground, though 255 is void beside the model's own values.
    is_binary = [entry.name for entry in found.classes] == ["background", "foreground"]
    tables = {"the values that the model was trained on": own, "the model's class numbers and colours": _indices(card)}
    for how, table in tables.items():
        known = table.keys() - _ignored(table) if is_binary else table.keys()
        if not any(known.isdisjoint(_values(entry)) for entry in entries):
            return _by_value(found, entries, {value: table[value] for value in known}), how
    if is_binary and len(card.classes) == 2:
        ground = own.get(0) or own.get(BACKGROUND) or 0
        sides = zip(map(_values, found.classes), (ground, 1 - ground), strict=True)
        table = {value: label for values, label in sides for value in values}
        return _by_value(found, entries, table), "background and foreground"
    known = own.keys() - _ignored(own) or set(range(len(card.classes)))
    unknown = [_values(entry)[0] for entry in entries if known.isdisjoint(_values(entry))]
    raise DataError(
        f"The masks hold {listed(unknown)}, and the model knows {listed(sorted(known, key=value_order), 40)}. "
        f'Say what each is, as with --rename "{unknown[-1]}={card.classes[-1]}", or leave it out with --ignore.'
    )


def renamed(found: DatasetConfig, renames: Sequence[str], classes: Sequence[str]) -> Meanings:
    """Each of `renames` is OLD=NEW: a name or a value in the masks, and one of the model's classes."""
    meanings: Meanings = {}
    for text in renames:
        old, _, new = (part.strip() for part in text.rpartition("="))
        if new not in classes:
            raise ConfigError(f'--rename "{text}" names no class of the model. {suggestion(new, classes)}')
        values = _values_called(found, old) or [
            value for value in map(canonical, found.ignore) if value == canonical(old)
        ]
        if not values:
            names = listed((entry.name for entry in found.classes), 40)
            raise ConfigError(f'--rename "{text}" must begin with a name or a value of the masks. They have: {names}.')
        meanings |= dict.fromkeys(values, classes.index(new))
    return meanings


def _values_called(found: DatasetConfig, name: str) -> list[Value]:
    """Those of the class with this name or value."""
    called = (entry for entry in found.classes if entry.name == name or canonical(name) in _values(entry))
    return [value for entry in called for value in _values(entry)]


def _by_name(entries: Sequence[ClassConfig], classes: Sequence[str], own: Meanings) -> Meanings:
    """The model may have joined several labels into one class, and its own table has those."""
    names: dict[Value, int | None] = {value: meant for value, meant in own.items() if isinstance(value, str)}
    if 0 in own:
        names.setdefault(BACKGROUND, own[0])
    names |= {BACKGROUND if is_background(name) else name: index for index, name in enumerate(classes)}
    loosely = {str(name).casefold(): meant for name, meant in names.items()}
    meanings: Meanings = {}
    for entry in entries:
        name = BACKGROUND if is_background(entry.name) else str(canonical(entry.name))
        if name.casefold() in loosely:
            meanings |= dict.fromkeys(_values(entry), names.get(name, loosely[name.casefold()]))
    return meanings


def _by_value(found: DatasetConfig, entries: Sequence[ClassConfig], table: Meanings) -> Meanings:
    """A value that the table lacks goes with those that the survey has joined it to."""
    meanings = {value: table.get(value) for value in map(canonical, found.ignore)}
    for values in map(_values, entries):
        joined = next(table[value] for value in values if value in table)
        meanings |= {value: table.get(value, joined) for value in values}
    return meanings


def _indices(card: ModelCard) -> Meanings:
    """As `recaffe predict` writes them."""
    table: Meanings = {colour_value(*colour): index for index, colour in enumerate(card.palette)}
    return table | {index: index for index in range(len(card.classes))}


def _values(entry: ClassConfig) -> list[Value]:
    return list(map(canonical, entry.values))


def _all_values(entries: Sequence[ClassConfig]) -> set[Value]:
    return {value for entry in entries for value in _values(entry)}


def _ignored(table: Meanings) -> set[Value]:
    return {value for value, meant in table.items() if meant is None}
