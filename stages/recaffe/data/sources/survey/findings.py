"""The survey from start to end, and its report."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recaffe.data.config import DatasetConfig
from recaffe.data.sources.class_table import MAX_CLASSES
from recaffe.data.sources.masks import canonical
from recaffe.data.sources.source import Pair
from recaffe.data.sources.survey.arrangement import Choices, arrange
from recaffe.data.sources.survey.census import Census, take_censuses
from recaffe.data.sources.survey.classes import fitting_table
from recaffe.data.sources.survey.config_text import config_text
from recaffe.data.sources.survey.names import Named, known_names, name_files, read_names
from recaffe.data.sources.survey.values import palette_reading, without_blends
from recaffe.data.store.audit import text_table
from recaffe.errors import DataError, RecaffeError, fault_list


@dataclass
class Survey:
    config: DatasetConfig
    pairs: list[Pair]
    report: str
    image_count: int
    """In `train`."""
    typical_size: tuple[int, int]
    """The median height and width."""

    def yaml(self) -> str:
        return config_text(self.config)


def survey(
    images: Path, masks: Sequence[Path], choices: Choices | None = None, name: str = "own", for_training: bool = True
) -> Survey:
    """Reads every mask. `for_training` refuses a dataset that is too small to train on."""
    choices = choices or Choices()
    notes: list[str] = []
    config, pairs = arrange(images, masks, choices, notes)
    config.name = name
    if for_training and {"train", "val"} - {pair.split for pair in pairs}:
        raise DataError(
            f"{images} has too few images with masks: {len(pairs)}. It takes one to train on and one for val."
        )
    censuses = take_censuses(pairs)
    encodings = Counter(f"blended {census.encoding}" if census.blended else census.encoding for census in censuses)
    config.masks_drawn_on = choices.masks_drawn_on or _drawn_on(censuses)

    if not censuses[0].is_annotation:
        config.palettes = choices.palettes or palette_reading(censuses)
        if config.palettes == "colours":
            censuses = [census.by_colour() for census in censuses]
        censuses, blends = without_blends(censuses)
        config.blended_edges = bool(blends) or any(census.blended for census in censuses)
        if config.blended_edges:
            found = f", such as {', '.join(map(str, blends[:5]))}," if blends else ""
            notes.append(f"Blended pixels at edges{found} go to the nearest class around them.")

    ignore = None if choices.ignore is None else [canonical(value) for value in choices.ignore if value != "none"]
    table = fitting_table(censuses, _class_names(config, choices, censuses), choices.class_names is not None, ignore)
    config.classes, config.ignore = table.classes, table.ignore
    if len(config.classes) < 2:
        raise DataError(
            f"The masks, such as {censuses[0].path}, show only one class. If they are JPEGs of small class numbers, "
            "compression has destroyed those: export them again as PNG. Otherwise, add masks that hold other classes."
        )
    if len(config.classes) > MAX_CLASSES:
        notes.append(f"Training takes at most {MAX_CLASSES:,} classes. Join some, or move them to `ignore`.")

    pixels, holders = _counts(config, censuses)
    height, width = (int(side) for side in np.median([census.size for census in censuses], axis=0))
    splits = Counter(pair.split for pair in pairs)
    report = [
        f"Images: {_counted(splits)}; typically {width}×{height}",
        f"Masks: {_counted(encodings)}",
        "",
        _class_lines(config, pixels, holders),
        "",
        *notes,
        *table.notes,
    ]
    return Survey(config, pairs, "\n".join(report).strip(), splits["train"], (height, width))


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


def _class_names(config: DatasetConfig, choices: Choices, censuses: list[Census]) -> dict[str, list[Named]]:
    """Lists of names, the likeliest first, each under where it comes from."""
    if choices.class_names:
        return {str(choices.class_names): read_names(choices.class_names)}
    places = [Path(config.root, masks) for masks in config.masks]
    candidates = {}
    for path in name_files([*places, *(place.parent for place in places), Path(config.root)]):
        with suppress(RecaffeError):  # Any file may have such a name.
            candidates[str(path)] = read_names(path)
    return candidates | known_names([census.path for census in censuses])


def _counts(config: DatasetConfig, censuses: list[Census]) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and images for each class, and last for what is ignored."""
    rows = {canonical(value): row for row, entry in enumerate(config.classes) for value in entry.values}
    pixels, holders = np.zeros((2, len(config.classes) + 1), np.int64)
    for census in censuses:
        held = [rows.get(value, -1) for value in census.values]
        np.add.at(pixels, held, [tally.pixels for tally in census.tallies])
        holders[held] += 1
    return pixels, holders


def _class_lines(config: DatasetConfig, pixels: np.ndarray, holders: np.ndarray) -> str:
    entries = [(entry.name, entry.values) for entry in config.classes] + [("(ignored)", config.ignore)]
    rows = [["class", "in the masks", "share", "images"]]
    for (name, values), share, count in zip(entries, pixels / pixels.sum(), holders, strict=True):
        rows.append([name, ", ".join(map(str, values)) or "nothing", f"{share:.2%}", f"{count:,}"])
    return text_table(rows, left_columns=2)


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
