"""How the files are arranged: their format, the rule that pairs them, and the split."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.sources import naming
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.listings import assign_splits, find_split_lists, is_list
from recaffe.data.sources.masks import read_mask
from recaffe.data.sources.outside import outside_splits
from recaffe.data.sources.readers.registry import read_export
from recaffe.data.sources.survey.census import better_fit
from recaffe.data.sources.unpaired import refuse_unpaired
from recaffe.errors import DataError, RecaffeError, listed

VAL_FRACTION = 0.2

_FEW_VALUES = 16
_TRIED_IMAGES = 30


@dataclass(frozen=True)
class Choices:
    """Each is a flag of `recaffe init` and `recaffe inspect`. None leaves it to the survey."""

    class_names: Path | None = None
    ignore: list[str] | None = None
    format: str = "auto"
    read_as: str = ""
    mask_suffix: str = ""
    skip_unpaired: bool = False
    unpaired_as_background: bool = False
    numbers: str | None = None
    palettes: str | None = None
    masks_drawn_on: str | None = None
    bands: list[int] = field(default_factory=list)
    ranges: list[list[float]] = field(default_factory=list)
    group: str = "auto"


def arrange(images: Path, masks: Sequence[Path], choices: Choices, notes: list[str]) -> tuple[DatasetConfig, Export]:
    """A config that lacks only its classes, and what it reads."""
    given = {key: value for key, value in vars(choices).items() if value and key not in ("class_names", "ignore")}
    files = Files(replace(_rooted(images, masks), **given))
    export = read_export(files)
    if export.format in ("folders", "matlab"):
        files, export = _best_rule(files, export)
    if export.format == "folders":
        _refuse_other_masks(files, export)
        notes += _class_folder_hint(files, export)
    config = replace(files.config, format=export.format)
    refuse_unpaired(export, config)
    if export.readings:
        config.read_as = _best_reading(files, export.readings)
        export = read_export(files.under(config))
        notes.append(f"The masks are read by {config.read_as}, which fits the images best.")
    if config.pair_by == "number":
        first = export.pairs[0]
        notes.append(f"Files are paired by the digits in their names, as {first.image.name} with {first.mask.name}.")
    if faults := export.faults():
        notes.append(f"Files left out: {len(faults):,}. The first: {faults[0]}.")
    notes += export.notes

    config.split_lists = find_split_lists(export.pairs, config, notes)
    export.pairs = assign_splits(export.pairs, config, notes)
    config.val_fraction = 0.0 if any(pair.split == "val" for pair in export.pairs) else VAL_FRACTION
    config = _widened(config, export)
    config.unused_splits = outside_splits(config)
    if config.unused_splits:
        notes.append(
            f"Named for a split, but outside --images and --masks, and not read: {listed(config.unused_splits)}."
        )
    return config, export


def _rooted(images: Path, masks: Sequence[Path]) -> DatasetConfig:
    """Without `masks`, they are among the images, or `images` is a list of pairs."""
    images, *places = map(_normal, (images, *(masks or [images])))
    for path in (images, *places):
        if not path.exists():
            raise DataError(f"{path} does not exist. Check the path.")
    if is_list(images):
        images = images.parent
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in (images, *places)]))
    below = [path.relative_to(root).as_posix() for path in (images, *places)]
    return DatasetConfig(layout="own", root=str(root), images=below[0], masks=below[1:])


def _widened(config: DatasetConfig, export: Export) -> DatasetConfig:
    """With a root that holds the files which the reader found above it, and the table of groups."""
    table, colon, column = config.group.partition(":")
    has_table = bool(colon) and table.lower().endswith((".csv", ".tsv")) and Path(table).is_file()
    needed = {path for pair in export.pairs[:1] if config.format != "lists" for path in (pair.mask, *pair.also)}
    root = os.path.commonpath([config.root, *needed])

    def below(path: str | Path) -> str:
        return Path(os.path.relpath(Path(config.root, path), root)).as_posix()

    return replace(
        config,
        root=root,
        images=below(config.images),
        masks=list(map(below, config.masks)),
        split_lists={split: below(file) for split, file in config.split_lists.items()},
        group=f"{below(_normal(Path(table)))}:{column}" if has_table else config.group,
    )


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _best_rule(files: Files, export: Export) -> tuple[Files, Export]:
    for looser in _looser_rules(replace(files.config, format=export.format), export):
        if len(export.pairs) < min(len(export.lone_images), len(export.lone_masks)):
            other = read_export(files.under(looser))
            # Where both sides have numbers to spare, those that agree may do so by chance.
            is_chance = looser.pair_by == "number" and other.lone_images and other.lone_masks
            if len(other.pairs) > len(export.pairs) and not is_chance:
                files, export = files.under(looser), other
    return files, export


def _looser_rules(config: DatasetConfig, export: Export) -> Iterator[DatasetConfig]:
    """Endings that all images or all masks have, as in "7_sat" and "7_map"; and then the digits alone."""
    image_suffix, mask_suffix = _common_ending(export.lone_images), _common_ending(export.lone_masks)
    if mask_suffix.startswith(image_suffix):
        image_suffix, mask_suffix = "", mask_suffix.removeprefix(image_suffix)
    yield replace(config, image_suffix=image_suffix, mask_suffix=config.mask_suffix or mask_suffix)
    yield replace(config, pair_by="number")


def _common_ending(files: Sequence[Path]) -> str:
    if len(files) < 2:
        return ""
    reversed_stems = [naming.stem_of(file)[::-1] for file in files]
    return os.path.commonprefix(reversed_stems)[::-1].lstrip("0123456789")  # noqa: RUF071  These are not paths.


def _refuse_other_masks(files: Files, export: Export) -> None:
    """Where we chose the masks among the images, a folder of others that look like masks makes that a guess."""
    if files.image_folder not in files.places or not export.pairs:
        return
    paired = {pair.image.parent for pair in export.pairs}
    for folder, path in {path.parent: path for path in export.lone_images if path.parent not in paired}.items():
        values = []
        with suppress(RecaffeError):
            values = read_mask(path).values
        if 1 < len(values) <= _FEW_VALUES:
            raise DataError(
                f"Both {export.pairs[0].mask.parent} and {folder} hold masks. "
                "Give the folder of images after --images, and the one with the labels after --masks."
            )


def _class_folder_hint(files: Files, export: Export) -> list[str]:
    folders = {pair.mask.parent.name for pair in export.pairs} - {pair.image.parent.name for pair in export.pairs}
    named = sorted(name for name in folders if naming.identity(name) and not naming.split_in_name(name))
    hint = f"The masks lie in the folders {listed(named)}. If each is a class, pass --format class_folders."
    return [hint] if len(named) > 1 else []


def _best_reading(files: Files, readings: list[str]) -> str:
    exports = [read_export(files.under(replace(files.config, read_as=reading))) for reading in readings]
    votes: Counter[str | None] = Counter()
    for pairs in zip(*(export.pairs for export in exports), strict=True):
        image = pairs[0].opened()
        ways = {reading: pair.drawn(image).regions for reading, pair in zip(readings, pairs, strict=True)}
        if ways[readings[0]].any():
            votes[better_fit(ways, image)] += 1
        if votes.total() == _TRIED_IMAGES:
            break
    best = max(readings, key=votes.__getitem__)
    if votes[best] <= max(4 * (votes.total() - votes[best] - votes[None]), votes.total() / 4):
        raise DataError(
            f"{exports[0].pairs[0].mask} can be read by {' or by '.join(readings)}, and the images do not show which "
            f"is right. Pass --read-as {' or --read-as '.join(readings)}. `recaffe inspect --sheet` shows the result."
        )
    return best
