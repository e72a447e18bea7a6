"""How the files are arranged: the rule that pairs them, and the split."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.sources import naming
from recaffe.data.sources.listings import assign_splits, is_list
from recaffe.data.sources.pairing import Pairing, pair_up
from recaffe.data.sources.source import Pair
from recaffe.errors import DataError

VAL_FRACTION = 0.2

_SPLIT_LIST_FOLDERS = (".", "ImageSets/Segmentation", "splits", "lists")


@dataclass(frozen=True)
class Choices:
    """Each is a flag of `recaffe init` and `recaffe inspect`. None leaves it to the survey."""

    class_names: Path | None = None
    ignore: list[str] | None = None
    mask_suffix: str = ""
    skip_unpaired: bool = False
    palettes: str | None = None
    masks_drawn_on: str | None = None


def arrange(
    images: Path, masks: Sequence[Path], choices: Choices, notes: list[str]
) -> tuple[DatasetConfig, list[Pair]]:
    """A config that lacks only its classes, and the pairs that it gives."""
    config = _rooted(images, masks)
    config = replace(config, mask_suffix=choices.mask_suffix, skip_unpaired=choices.skip_unpaired)
    pairing = pair_up(config)
    for looser in _looser_rules(config, pairing):
        if len(pairing.pairs) < min(len(pairing.lone_images), len(pairing.lone_masks)):
            other = pair_up(looser)
            config, pairing = (looser, other) if len(other.pairs) > len(pairing.pairs) else (config, pairing)
    pairs = pairing.checked(config)
    if config.pair_by == "number":
        notes.append(
            f"Files are paired by the digits in their names, as {pairs[0].image.name} with {pairs[0].mask.name}."
        )
    if faults := pairing.faults():
        notes.append(f"Files left out: {len(faults):,}. The first: {faults[0]}.")

    if not any(pair.split for pair in pairs):
        config = _with_split_lists(config, pairs, notes)
    config.val_fraction = _val_fraction(assign_splits(pairs, config))
    return config, assign_splits(pairs, config)


def _rooted(images: Path, masks: Sequence[Path]) -> DatasetConfig:
    """Without `masks`, they are among the images, or `images` is a list of pairs."""
    images, *places = (Path(os.path.normpath(path.absolute())) for path in (images, *(masks or [images])))
    for path in (images, *places):
        if not path.exists():
            raise DataError(f"{path} does not exist. Check the path.")
    if is_list(images):
        images = images.parent
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in (images, *places)]))
    below = [path.relative_to(root).as_posix() for path in (images, *places)]
    return DatasetConfig(layout="own", root=str(root), images=below[0], masks=below[1:])


def _looser_rules(config: DatasetConfig, pairing: Pairing) -> Iterator[DatasetConfig]:
    """Endings that all images or all masks have, as in "7_sat" and "7_map"; and then the digits alone."""
    image_suffix, mask_suffix = _common_ending(pairing.lone_images), _common_ending(pairing.lone_masks)
    if mask_suffix.startswith(image_suffix):
        image_suffix, mask_suffix = "", mask_suffix.removeprefix(image_suffix)
    yield replace(config, image_suffix=image_suffix, mask_suffix=config.mask_suffix or mask_suffix)
    yield replace(config, pair_by="number")


def _common_ending(files: Sequence[Path]) -> str:
    if len(files) < 2:
        return ""
    reversed_stems = [naming.stem_of(file)[::-1] for file in files]
    return os.path.commonprefix(reversed_stems)[::-1].lstrip("0123456789")  # noqa: RUF071  These are not paths.


def _with_split_lists(config: DatasetConfig, pairs: list[Pair], notes: list[str]) -> DatasetConfig:
    for folder in _SPLIT_LIST_FOLDERS:
        files = sorted(Path(config.root, folder).glob("*.[tT][xX][tT]"))
        lists = {
            split: Path(folder, file.name).as_posix() for file in files if (split := naming.split_named(file.stem))
        }
        if "train" not in lists:
            continue
        listed = replace(config, split_lists=lists)
        # Lists that name any of these images are meant for them, so a bad line is an error, not a reason to split anew.
        used = {pair.image for pair in assign_splits(pairs, replace(listed, skip_unpaired=True))}
        if used:
            notes.append(
                f"The split follows {', '.join(lists.values())}, naming {len(used):,} of {len(pairs):,} images."
            )
            return listed
        notes.append(f"The split lists are not used, because {lists['train']} and the others name none of the images.")
    return config


def _val_fraction(pairs: list[Pair]) -> float:
    """The usual fraction, moved only as far as it takes to leave neither side empty."""
    if any(pair.split == "val" for pair in pairs):
        return 0.0
    hashes = sorted({naming.name_hash(pair.name) for pair in pairs if pair.split == "train"})
    if len(hashes) < 2:
        return 0.0
    if hashes[0] < VAL_FRACTION <= hashes[-1]:
        return VAL_FRACTION
    low, high = hashes[:2] if hashes[0] >= VAL_FRACTION else hashes[-2:]
    roundings = (round((low + high) / 2, digits) for digits in range(2, 17))
    return next(fraction for fraction in roundings if low < fraction <= high)
