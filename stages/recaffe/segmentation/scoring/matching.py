"""Which of a model's classes each value in someone's masks stands for."""

import re
from collections.abc import Collection, Sequence

from recaffe.data.config import ClassConfig, DatasetConfig
from recaffe.data.dataset import ignore_label_for
from recaffe.data.sources.legend import Legend
from recaffe.data.sources.masks import BACKGROUND, Value, canonical, colour_value
from recaffe.data.sources.survey.names import is_background
from recaffe.errors import DataError, listed
from recaffe.segmentation.model_folder import ModelCard

Meanings = dict[Value, int | None]
"""Each value's class, or None if it is ignored."""

_MADE_UP_NAME = re.compile(r"class_\w+|background|foreground")
"""As the survey calls the classes of masks that come without names."""


def matched(
    found: DatasetConfig, held: Collection[Value], card: ModelCard, legend: Legend | None, by: str | None
) -> tuple[Meanings, str]:
    """For the survey's table, of whose values the masks hold some. Also says how they were matched.

    Names that the files give come first. They yield to values only where the model has the very same ones, and no name
    says otherwise: then its classes were merely renamed.
    """
    entries = [entry for entry in found.classes if not set(held).isdisjoint(_values(entry))]
    own = legend.meanings() if legend else {}
    by_name = _by_name(entries, card.classes, own)
    strangers = [entry for entry in entries if _values(entry)[0] not in by_name]
    has_names = any(not _MADE_UP_NAME.fullmatch(entry.name) for entry in found.classes)
    is_renamed = by_name.items() <= own.items() and _all_values(found.classes) == own.keys() - _ignored(own)
    if by == "names" or (not by and has_names and not (strangers and is_renamed)):
        if strangers:
            raise DataError(
                f"The masks have classes that the model lacks: {listed(entry.name for entry in strangers)}. "
                f"It has: {listed(card.classes, 40)}. To leave one out, pass --ignore {_values(strangers[0])[0]}. "
                "If the classes only have other names, pass --match values, or the model's names with --class-names."
            )
        return dict.fromkeys(map(canonical, found.ignore)) | by_name, "their names"

    tables = {"the values that the model was trained on": own, "the model's class numbers and colours": _indices(card)}
    for how, table in tables.items():
        if not any(table.keys().isdisjoint(_values(entry)) for entry in entries):
            return _by_value(found, entries, table), how
    known = own or _indices(card)
    unknown = [_values(entry)[0] for entry in entries if known.keys().isdisjoint(_values(entry))]
    raise DataError(
        f"The masks hold {listed(unknown)}, and the model knows {listed(known, 40)}. Pass --class-names FILE, with "
        f'lines such as "{unknown[0]}, {card.classes[-1]}", or leave a value out with --ignore.'
    )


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
    return table | {ignore_label_for(len(card.classes)): None} | {index: index for index in range(len(card.classes))}


def _values(entry: ClassConfig) -> list[Value]:
    return list(map(canonical, entry.values))


def _all_values(entries: Sequence[ClassConfig]) -> set[Value]:
    return {value for entry in entries for value in _values(entry)}


def _ignored(table: Meanings) -> set[Value]:
    return {value for value, meant in table.items() if meant is None}
