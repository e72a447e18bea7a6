"""Plain folders: finding each image's mask by its name, under rules that the config fixes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path

from recaffe.data.sources import naming
from recaffe.data.sources.export import Export, Files, Found


def pair_up(files: Files) -> Export:
    images, masks = images_and_masks(files)
    suffix = naming.folded(files.config.mask_suffix)
    chosen = {mask: below for mask, below in masks.items() if not suffix or naming.stem_of(mask).endswith(suffix)}
    return pair_by_name(files, images, chosen)


def images_and_masks(files: Files) -> tuple[Found, Found]:
    masks = files.pictures
    if files.image_folder in files.places:
        masks = _masks_among(masks, files.config.mask_suffix)
    elif files.shares_folder:
        masks = _without(masks, files.images)
    return _without(files.images, masks), masks


def _masks_among(files: Found, suffix: str) -> Found:
    """Where images and masks share a folder: the first sign that tells some of the files from the others."""
    signs: list[Callable[[Path], bool]] = [
        naming.folder_says_mask,
        lambda path: bool(suffix) and naming.stem_of(path).endswith(naming.folded(suffix)),
        lambda path: naming.says_mask(path.stem),
        lambda path: path.suffix.lower() in (".png", ".gif", ".npy"),
    ]
    for sign in signs:
        masks = {path: below for path, below in files.items() if sign(below)}
        if 0 < len(masks) < len(files):
            return masks
    return {}


def pair_by_name(files: Files, images: Found, masks: Found) -> Export:
    """Strict rules go first. A rule pairs two files only if it gives them a key that no other file has."""
    config = files.config
    if len(masks) == 1 and files.image_folder in images:  # Named as files, so names need not match.
        return Export([files.pair(files.image_folder, next(iter(masks)))])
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
                    pairs.append(files.pair(image, mask_keys[key]))
                    del lone_images[image], lone_masks[mask_keys[key]]
            if not lone_images or not lone_masks:
                return Export(pairs, list(lone_images), list(lone_masks))
    return Export(pairs, list(lone_images), list(lone_masks))


def _unique_keys(files: Found, suffix: str, rule: Callable[[str], Hashable], by_folder: bool) -> dict[Hashable, Path]:
    keys: dict[Path, Hashable] = {}
    for path, below in files.items():
        folders = _folders(below) if by_folder else ()
        keys[path] = (folders, rule(naming.stem_of(path).removesuffix(naming.folded(suffix))))
    counts = Counter(keys.values())
    return {key: path for path, key in keys.items() if counts[key] == 1}


class Owners:
    """Finds the image with whose name a mask's name begins, for images that have several masks."""

    def __init__(self, images: Found) -> None:
        self._by_name: dict[tuple[str, ...], dict[Hashable, list[Path]]] = defaultdict(dict)
        for image, below in images.items():
            self._by_name[naming.identity(naming.stem_of(image))].setdefault(_folders(below), []).append(image)

    def named(self, stem: str, below: Path) -> Path | None:
        """The image of just this name. `below` is the mask's path, which tells namesakes apart."""
        return self._by_words(naming.identity(stem), below)

    def of(self, stem: str, below: Path) -> Path | None:
        """ "7_2" is no mask of the image "7", but "7_gt_2" is."""
        words = naming.identity(stem)
        for length in range(len(words), -1, -1):
            if image := self._by_words(words[:length], below):
                is_other = length < len(words) and words[length].isdigit() and not naming.ends_in_mask_number(stem)
                return None if is_other else image
        return None

    def _by_words(self, words: tuple[str, ...], below: Path) -> Path | None:
        namesakes = self._by_name.get(words, {})
        if len(namesakes) > 1 or not words:
            folders = _folders(below)
            near = (namesakes.get(folders[:depth]) for depth in range(len(folders), -1, -1))
            found = next(filter(None, near), [])
        else:
            found = next(iter(namesakes.values()), [])
        return found[0] if len(found) == 1 else None


def _folders(below: Path) -> tuple[tuple[str, ...], ...]:
    return tuple(filter(None, map(naming.identity, below.parts[:-1])))


def _without(files: Found, others: Found) -> Found:
    return {path: below for path, below in files.items() if path not in others}
