"""The survey from start to end, and its report."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import SPLITS
from recaffe.data.inputs import Bands
from recaffe.data.sources.bands import checked_bands, describe_bands
from recaffe.data.sources.class_table import MAX_CLASSES
from recaffe.data.sources.export import Export
from recaffe.data.sources.masks import BACKGROUND, BLANK, NODATA, Named, Value, canonical
from recaffe.data.sources.naming import is_background
from recaffe.data.sources.pieces import pieces_of
from recaffe.data.sources.source import Pair
from recaffe.data.sources.splits.rules import group_names
from recaffe.data.sources.survey.arrangement import Choices, arrange
from recaffe.data.sources.survey.census import Census, take_censuses
from recaffe.data.sources.survey.classes import declared_table, fitting_table
from recaffe.data.sources.survey.config_text import config_text
from recaffe.data.sources.survey.names import known_names, name_files, read_names
from recaffe.data.sources.survey.objects import numbers_objects
from recaffe.data.sources.survey.values import palette_reading, without_blends, without_nodata
from recaffe.data.store.audit import text_table
from recaffe.errors import DataError, RecaffeError, fault_list, listed

_SAMPLED_IMAGES = 200
"""For a first look at the bands. Conversion measures them all."""


@dataclass
class Survey:
    config: DatasetConfig
    pairs: list[Pair]
    report: str
    image_count: int
    """In `train`."""
    typical_size: tuple[int, int]
    """The median height and width."""
    held: set[Value]
    """The values that the masks hold."""
    notes: list[str]
    """About the files' arrangement."""
    val_count: int
    training_pieces: list[Pair]
    """The pages of a stack and the blocks of a scene are pieces of their own."""
    bands: Bands | None

    def yaml(self) -> str:
        return config_text(self.config)


def survey(
    images: Path, masks: Sequence[Path], choices: Choices | None = None, name: str = "own", for_training: bool = True
) -> Survey:
    """Reads every mask. `for_training` refuses a dataset that is too small to train on."""
    choices = choices or Choices()
    notes: list[str] = []
    config, export = arrange(images, masks, choices, notes)
    config.name, pairs, about_files = name, export.pairs, list(notes)
    if config.group not in ("auto", "none"):
        group_names(pairs, config)
    censuses = _censuses(pairs, config)
    in_train = sum(census.pair.split == "train" for census in censuses)
    if for_training and in_train < (2 if config.val_fraction else 1):
        raise DataError(
            f"{images} has too few images with masks: {len(pairs)}. It takes one to train on and one for val, "
            "or one that is large enough to cut into blocks."
        )
    names = _class_names(config, choices, censuses, notes)
    if not (choices.numbers or names or export.names) and numbers_objects(censuses):
        config.numbers = "objects"
        notes.append("The masks number their objects, which all become one class. Otherwise, pass --numbers classes.")
        censuses = _censuses(pairs, config)
    config.masks_drawn_on = choices.masks_drawn_on or _drawn_on(censuses)
    encodings = Counter(f"blended {census.encoding}" if census.blended else census.encoding for census in censuses)
    sampled = [census.pair for census in censuses[:: math.ceil(len(censuses) / _SAMPLED_IMAGES)]]
    bands = (checked_bands if for_training else describe_bands)(sampled, config, notes)
    height, width = (int(side) for side in np.median([census.size for census in censuses], axis=0))

    censuses = _settle_classes(config, export, censuses, names, choices, notes)
    splits = Counter(census.pair.split for census in censuses)
    held_out = f", of which conversion holds out about {config.val_fraction:.0%} for val" * bool(config.val_fraction)
    counted = [f"{splits[split]:,} {split}{held_out * (split == 'train')}" for split in SPLITS if splits[split]]
    report = [
        f"Images: {'; '.join(counted)}; typically {width}×{height}",
        *([f"Bands: {bands}"] if bands else []),
        f"Masks: {', '.join(f'{count:,} {encoding}' for encoding, count in encodings.most_common())}",
        "",
        _class_lines(config, censuses),
        "",
        *notes,
    ]
    image_count = round(in_train * (1 - config.val_fraction))
    held = {value for census in censuses for value in census.values}
    text, val_count = "\n".join(report).strip(), max(splits["val"] + in_train - image_count, 1)
    pieces = [census.pair for census in censuses if census.pair.split == "train"]
    return Survey(config, pairs, text, image_count, (height, width), held, about_files, val_count, pieces, bands)


def _censuses(pairs: list[Pair], config: DatasetConfig) -> list[Census]:
    drawn = [pair for pair in pairs if pair.split == "train"] if config.val_fraction else []
    return take_censuses(pieces_of(pairs, config, lambda pair: len(drawn) == 1 and pair is drawn[0]), len(pairs))


def _settle_classes(
    config: DatasetConfig,
    export: Export,
    censuses: list[Census],
    names: dict[str, list[Named]],
    choices: Choices,
    notes: list[str],
) -> list[Census]:
    """Fills in the config's table, and returns the censuses in its terms."""
    blank = [census for census in censuses if census.encoding == BLANK]
    censuses, has_nodata = without_nodata([census for census in censuses if census.encoding != BLANK], notes)
    ignore = None if choices.ignore is None else [canonical(value) for value in choices.ignore if value != "none"]
    if censuses[0].is_annotation:
        declared = names if choices.class_names or not export.names else {"": export.names}
        table = fitting_table(censuses + blank, declared, choices.class_names is not None, ignore)
    elif export.names and not choices.class_names:
        table = declared_table(censuses, export.names, export.void + (ignore or []))
    else:
        config.palettes = choices.palettes or palette_reading(censuses)
        if config.palettes == "colours":
            censuses = [census.by_colour() for census in censuses]
        named = {value for entries in names.values() for entry in entries for value in (entry.number, entry.colour)}
        censuses, blends = without_blends(censuses, named)
        config.blended_edges = bool(blends) or any(census.blended for census in censuses)
        if config.blended_edges:
            found = f", such as {', '.join(map(str, blends[:5]))}," if blends else ""
            notes.append(f"Blended pixels at edges{found} go to the nearest class around them.")
        table = fitting_table(censuses, names, choices.class_names is not None, ignore)

    config.classes, config.ignore = table.classes, table.ignore + [NODATA] * has_nodata
    notes += table.notes
    if len(config.classes) < 2:
        raise DataError(
            f"The masks, such as {censuses[0].path}, show only one class. If they are JPEGs of small class numbers, "
            "compression has destroyed those: export them again as PNG. Otherwise, add masks that hold other classes."
        )
    if len(config.classes) > MAX_CLASSES:
        notes.append(f"Training takes at most {MAX_CLASSES:,} classes. Join some, or move them to `ignore`.")
    if config.unpaired_as_background:
        ground = next((entry for entry in config.classes if is_background(entry.name)), config.classes[0])
        ground.values += [BACKGROUND] * (BACKGROUND not in ground.values)
        notes.append(f'Images without a mask, which are all "{ground.name}": {len(blank):,}.')
    elif empty := [census.pair.name for census in censuses if census.values == [BACKGROUND]]:
        notes.append(f"Images with nothing drawn on them, which are all background: {listed(empty, 3)}.")
    return censuses + blank


def _drawn_on(censuses: list[Census]) -> str | None:
    votes = Counter(census.drawn_on for census in censuses if census.drawn_on)
    doubtful = [str(census.path) for census in censuses if census.fits_both_ways]
    if votes and max(votes.values()) >= 0.8 * votes.total():
        return votes.most_common(1)[0][0]
    if doubtful:
        raise DataError(
            fault_list(
                [f"{mask} fits its image both with and without the image's EXIF rotation" for mask in doubtful],
                "Pass --masks-drawn-on upright if they were drawn on the images as viewers show them, or else "
                "--masks-drawn-on stored. `recaffe inspect` with --sheet shows the result.",
            )
        )
    return None


def _class_names(
    config: DatasetConfig, choices: Choices, censuses: list[Census], notes: list[str]
) -> dict[str, list[Named]]:
    """Lists of names, the likeliest first, each under where it comes from."""
    if choices.class_names:
        return {str(choices.class_names): read_names(choices.class_names, choices.read_as)}
    places = [Path(config.root, masks) for masks in config.masks]
    folders = [censuses[0].pair.mask.parent, *places, *(place.parent for place in places), Path(config.root)]
    candidates = {}
    if len(stated := {census.classes for census in censuses}) == 1 and (classes := stated.pop()):
        candidates["the predictions' own notes"] = [Named(name, number) for number, name in enumerate(classes)]
    for path in name_files(folders):
        try:
            candidates[str(path)] = read_names(path, choices.read_as)
        except RecaffeError as error:  # Any file may have such a name.
            notes.append(f"Not used for class names: {error}")
    return candidates | known_names([census.pair.mask for census in censuses])


def _counts(config: DatasetConfig, censuses: list[Census]) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and images for each class, and last for what is ignored."""
    rows = {canonical(value): row for row, entry in enumerate(config.classes) for value in entry.values}
    pixels, holders = np.zeros((2, len(config.classes) + 1), np.int64)
    for census in censuses:
        held = [rows.get(value, -1) for value in census.values]
        np.add.at(pixels, held, [tally.pixels for tally in census.tallies])
        holders[held] += 1
        if NODATA in config.ignore and (nodata := math.prod(census.size) - sum(each.pixels for each in census.tallies)):
            pixels[-1] += nodata
            holders[-1] += -1 not in held
    return pixels, holders


def _class_lines(config: DatasetConfig, censuses: list[Census]) -> str:
    pixels, holders = _counts(config, censuses)
    entries = [(entry.name, entry.values) for entry in config.classes] + [("(ignored)", config.ignore)]
    rows = [["class", "in the masks", "share", "images"]]
    for (name, values), share, count in zip(entries, pixels / pixels.sum(), holders, strict=True):
        rows.append([name, ", ".join(map(str, values)) or "nothing", f"{share:.2%}", f"{count:,}"])
    return text_table(rows, left_columns=2)
