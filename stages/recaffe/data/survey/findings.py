"""The survey from start to end, and its findings as text and as YAML."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from recaffe.data.audit import text_table
from recaffe.data.config import DatasetConfig
from recaffe.data.lists import fault_list
from recaffe.data.masks import canonical
from recaffe.data.pairs import Pair
from recaffe.data.parallel import ordered_attempts
from recaffe.data.survey.arrangement import arrange
from recaffe.data.survey.census import Census, take_census
from recaffe.data.survey.choices import Choices
from recaffe.data.survey.classes import fitting_table
from recaffe.data.survey.names import Named, name_files, read_names
from recaffe.data.survey.values import palette_reading, without_blends
from recaffe.errors import DataError, RecaffeError

_COMMENTS = {
    "root": "The other paths are relative to this one.",
    "val_fraction": "An image is held out for val if the hash of its name is below this, so new images move no others.",
    "classes": "One a line, in the order of the model's outputs. Rename at will; to join two, put both values in one.",
    "ignore": "Values that count neither in the loss nor in the scores.",
    "palettes": "What a palette PNG's values are: its indices or its colours.",
    "blended_edges": "Pixels that JPEG or anti-aliasing has blended go to the nearest class around them.",
    "masks_drawn_on": "Where EXIF turns an image: upright, as viewers show it, or as stored.",
}


@dataclass
class Survey:
    config: DatasetConfig
    pairs: list[Pair]
    report: str
    image_count: int
    """In `train`, like the class shares."""
    typical_size: tuple[int, int]
    """The median height and width."""
    class_shares: list[float]
    """Of the pixels that are not ignored."""

    def yaml(self) -> str:
        """The config's settings that differ from the defaults, for a user to read and edit."""
        defaults = asdict(DatasetConfig())
        lines = []
        for key, value in asdict(self.config).items():
            if value == defaults[key] and key not in ("name", "images", "ignore"):
                continue
            if key in _COMMENTS:
                lines += ["", f"# {_COMMENTS[key]}"]
            if key == "classes":
                lines += ["classes:", *(f"  - {_flow(entry)}" for entry in value)]
            else:
                lines.append(f"{key}: {_flow(value)}")
        return "\n".join(lines) + "\n"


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
    censuses = _take_censuses(pairs)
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
    table = fitting_table(censuses, _class_names(config, choices), choices.class_names is not None, ignore)
    config.classes, config.ignore = table.classes, table.ignore
    if len(config.classes) < 2:
        raise DataError(
            f"The masks, such as {censuses[0].path}, show only one class. If they are JPEGs of small class numbers, "
            "compression has destroyed those: export them again as PNG. Otherwise, add masks that hold other classes."
        )

    pixels, holders = _counts(config, censuses)
    train_pixels, _ = _counts(config, [census for census in censuses if census.split == "train"])
    shares = train_pixels[:-1] / max(train_pixels[:-1].sum(), 1)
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
    return Survey(config, pairs, "\n".join(report).strip(), splits["train"], (height, width), shares.tolist())


def _take_censuses(pairs: list[Pair]) -> list[Census]:
    attempts = ordered_attempts(take_census, pairs)
    outcomes = list(tqdm(attempts, "Reading masks", len(pairs), leave=False, unit="mask", disable=None))
    if faults := [str(outcome) for outcome in outcomes if isinstance(outcome, DataError)]:
        raise DataError(fault_list(faults))
    censuses = [outcome for outcome in outcomes if isinstance(outcome, Census)]
    if len(kinds := {census.is_annotation: census.path for census in censuses}) > 1:
        raise DataError(
            f"{kinds[True]} has outlines, and {kinds[False]} is a picture. Give masks of one of these kinds."
        )
    return censuses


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


def _class_names(config: DatasetConfig, choices: Choices) -> dict[Path, list[Named]]:
    if choices.class_names:
        return {choices.class_names: read_names(choices.class_names)}
    places = [Path(config.root, masks) for masks in config.masks]
    candidates = {}
    for path in name_files([*places, *(place.parent for place in places), Path(config.root)]):
        with suppress(RecaffeError):  # Any file may have such a name.
            candidates[path] = read_names(path)
    return candidates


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


def _flow(value: Any) -> str:
    """YAML on one line. Text is quoted, so that "no" or "010" stays text, and kept from OmegaConf's interpolation."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items() if item is not None) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str):
        value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if value == "???":  # OmegaConf's mark for a missing value has no escape, and the class table strips spaces.
        value += " "
    return json.dumps(value, ensure_ascii=False)
