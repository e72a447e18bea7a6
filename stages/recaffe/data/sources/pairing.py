"""Finding each image's mask in a user's own folders, by rules that the config fixes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.images import IMAGE_SUFFIXES, find_images
from recaffe.data.sources import naming
from recaffe.data.sources.annotations import coco_images, is_coco, is_labelme, read_annotation
from recaffe.data.sources.listings import PathIndex, is_list, listed_pairs
from recaffe.data.sources.masks import MASK_SUFFIXES
from recaffe.data.sources.source import Pair
from recaffe.errors import DataError, fault_list

Found = dict[Path, Path]
"""Files, each with its path below the folder that it was found in."""


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    """Their split is "" where nothing says it."""
    lone_images: list[Path] = field(default_factory=list)
    lone_masks: list[Path] = field(default_factory=list)

    def faults(self) -> list[str]:
        return [f"{image} has no mask" for image in self.lone_images] + [
            f"{mask} has no image of its own" for mask in self.lone_masks
        ]

    def checked(self, config: DatasetConfig) -> list[Pair]:
        if self.pairs and (config.skip_unpaired or not self.faults()):
            return self.pairs
        remedy = (
            "Give each image one mask, with the same name and perhaps a suffix. If an image has several, choose with "
            "--mask-suffix (mask_suffix in the config). To leave these files out, pass --skip-unpaired (skip_unpaired)."
        )
        if not self.pairs:
            remedy = f"No image in {Path(config.root, config.images)} has a mask in {', '.join(config.masks)}. {remedy}"
        raise DataError(fault_list(self.faults(), remedy))


def find_files(place: Path, suffixes: Iterable[str]) -> Found:
    if place.is_file():
        return {place: Path(place.name)}
    if not place.is_dir():
        raise DataError(f"{place} does not exist. Check the path; in a dataset's config, it is relative to `root`.")
    return {path: path.relative_to(place) for path in find_images(place, set(suffixes))}


def pair_up(config: DatasetConfig) -> Pairing:
    image_folder = Path(config.root, config.images)
    places = [Path(config.root, masks) for masks in config.masks]
    if places and all(map(is_list, places)):
        return Pairing([pair for place in places for pair in listed_pairs(place, image_folder)])

    images = find_files(image_folder, IMAGE_SUFFIXES)
    found: Found = {}
    for place in places:
        found |= find_files(place, MASK_SUFFIXES | {".json"})
    annotations = {path: below for path, below in found.items() if path.suffix.lower() == ".json"}
    rasters = {path: below for path, below in found.items() if path not in annotations}
    shares_folder = image_folder.is_dir() and any(image_folder.is_relative_to(place) for place in places)

    # Annotations come first where the pictures beside them may well be images, and not masks exported from them.
    may_be_images = shares_folder or all(path.suffix.lower() in (".jpg", ".jpeg") for path in rasters)
    pairing = _pair_annotations(images, annotations, config) if may_be_images else None
    if pairing is None:
        masks = _masks_among(rasters, config) if image_folder in places else rasters
        if shares_folder and image_folder not in places:
            masks = _without(masks, images)
        images = _without(images, masks)
        chosen = [mask for mask in masks if naming.stem_of(mask).endswith(naming.folded(config.mask_suffix))]
        pairing = _pair_by_name(images, {mask: masks[mask] for mask in chosen}, config)

    if all(pair.split != "test" for pair in pairing.pairs):  # Competitions publish no masks for their test images.
        pairing.lone_images = [path for path in pairing.lone_images if naming.split_of_folder(images[path]) != "test"]
    return pairing


def _masks_among(files: Found, config: DatasetConfig) -> Found:
    """Where images and masks share a folder: the first sign that tells some of the files from the others."""
    signs: list[Callable[[Path], bool]] = [
        naming.folder_says_mask,
        lambda path: bool(config.mask_suffix) and naming.stem_of(path).endswith(naming.folded(config.mask_suffix)),
        lambda path: naming.says_mask(path.stem),
        lambda path: path.suffix.lower() in (".png", ".gif", ".npy"),
    ]
    for sign in signs:
        masks = {path: below for path, below in files.items() if sign(below)}
        if 0 < len(masks) < len(files):
            return masks
    return {}


def _pair_by_name(images: Found, masks: Found, config: DatasetConfig) -> Pairing:
    """Strict rules go first. A rule pairs two files only if it gives them a key that no other file has."""
    if len(masks) == 1 and Path(config.root, config.images) in images:  # Named as files, so names need not match.
        [image], [mask] = images, masks
        return Pairing([_pair(images, image, mask, masks)])
    pairs, lone_images, lone_masks = [], dict(images), dict(masks)
    stem_rules: list[Callable[[str], Hashable]] = (
        [naming.numbers_in] if config.pair_by == "number" else [str, naming.identity]
    )
    for by_folder in (True, False):
        for rule in stem_rules:
            # Without the folders, paired files still count: a name that repeats says nothing by itself.
            image_keys = _unique_keys(lone_images if by_folder else images, config.image_suffix, rule, by_folder)
            mask_keys = _unique_keys(lone_masks if by_folder else masks, config.mask_suffix, rule, by_folder)
            for key, image in image_keys.items():
                if image in lone_images and mask_keys.get(key) in lone_masks:
                    pairs.append(_pair(images, image, mask_keys[key], masks))
                    del lone_images[image], lone_masks[mask_keys[key]]
            if not lone_images or not lone_masks:
                return Pairing(pairs, list(lone_images), list(lone_masks))
    return Pairing(pairs, list(lone_images), list(lone_masks))


def _unique_keys(files: Found, suffix: str, rule: Callable[[str], Hashable], by_folder: bool) -> dict[Hashable, Path]:
    keys: dict[Path, Hashable] = {}
    for path, below in files.items():
        folders = tuple(filter(None, map(naming.identity, below.parent.parts))) if by_folder else ()
        keys[path] = (folders, rule(naming.stem_of(path).removesuffix(naming.folded(suffix))))
    counts = Counter(keys.values())
    return {key: path for path, key in keys.items() if counts[key] == 1}


def _pair_annotations(images: Found, files: Found, config: DatasetConfig) -> Pairing | None:
    """None if no file is LabelMe's or COCO's."""
    index = PathIndex(images)
    labelme: Found = {}
    pairs, lone_masks = [], []
    for path, below in files.items():
        content = read_annotation(path)
        if is_labelme(content):
            labelme[path] = below
        elif is_coco(content):
            split = naming.split_in_name(path.stem) or naming.split_of_folder(below)
            for entry in coco_images(path, content):
                if image := index.find(entry.file_name, near=path.parent, split=split):
                    pair = _pair(images, image, path, files)
                    pairs.append(replace(pair, coco=entry, split=split or pair.split))
                else:
                    lone_masks.append(Path(f"{path}: {entry.file_name}"))
    if not (labelme or pairs or lone_masks):
        return None

    # A LabelMe file's own name comes before its imagePath, which goes stale when people rename both files.
    by_name = _pair_by_name(images, labelme, config)
    pairs += by_name.pairs
    for path in by_name.lone_masks:
        content = read_annotation(path)
        if image := index.find(str(content.get("imagePath")), near=path.parent):
            pairs.append(_pair(images, image, path, files))
        elif content.get("imageData"):
            pairs.append(_pair(files, path, path, files))
        else:
            lone_masks.append(path)
    _refuse_repeats(pairs)
    return Pairing(pairs, list(_without(images, {pair.image for pair in pairs})), lone_masks)


def _refuse_repeats(pairs: list[Pair]) -> None:
    masks = defaultdict(list)
    for pair in pairs:
        masks[pair.image].append(str(pair.mask))
    if repeats := [f"{image} is annotated in {' and '.join(files)}" for image, files in masks.items() if files[1:]]:
        raise DataError(fault_list(repeats, "Name the files to use after --masks, or remove the others."))


def _pair(images: Found, image: Path, mask: Path, masks: Found) -> Pair:
    split = naming.split_of_folder(images[image]) or naming.split_of_folder(masks[mask]) or ""
    return Pair(naming.sample_name(images[image]), split, image, mask)


def _without(files: Found, others: Found | set[Path]) -> Found:
    return {path: below for path, below in files.items() if path not in others}
