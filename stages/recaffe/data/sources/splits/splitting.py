"""From images to their splits and groups, and what the audit says of those."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from recaffe.data.config import DatasetConfig
from recaffe.data.sources.naming import name_hash
from recaffe.data.sources.source import Pair
from recaffe.data.sources.splits import sides
from recaffe.data.sources.splits.groups import Seen, find_links
from recaffe.data.sources.splits.ledger import Ledger
from recaffe.data.sources.splits.likeness import Link
from recaffe.errors import fault_list, listed

_SIDES = {None: sides.OPEN, "train": sides.TRAIN, "val": sides.VAL}
_SHOWN_GROUPS = 12
_SHOWN_NAMES = 10


def is_drawn(pairs: Sequence[Pair], config: DatasetConfig) -> bool:
    """Whether `val` is ours to choose."""
    return config.val_fraction > 0 and all(pair.split != "val" for pair in pairs)


def split_up(
    images: list[Seen], config: DatasetConfig, ledger: Ledger, notes: list[str], warnings: list[str]
) -> list[tuple[Seen, str, int]]:
    """The images to use, each with its split and its group."""
    images = _labelled(images, notes)
    splits = [image.pair.split for image in images]
    if config.layout == "own":
        images, splits = _without_copies(images, splits, notes)
    links, group_names = find_links(images, config)
    graph = _graph(links, len(images))
    groups = connected_components(graph, directed=False)[1]
    parts, is_cut = groups.copy(), np.zeros(len(images), bool)
    if is_drawn([image.pair for image in images], config):
        pool = np.flatnonzero(np.equal(splits, "train"))
        known = np.array([_SIDES[ledger.side(images[place].pair, group_names[place])] for place in pool])
        chosen, numbers, is_cut[pool] = _draw(
            [images[place] for place in pool], known, graph[pool][:, pool], config, notes
        )
        parts[pool] = len(images) + numbers
        for place, side in zip(pool, chosen, strict=True):
            splits[place] = "val" if side == sides.VAL else "train"
            ledger.note(images[place].pair, group_names[place], splits[place])
    notes += _group_lines(images, splits, groups, links)
    warnings += _leaks(images, splits, [link for link in links if not (is_cut[link.first] and is_cut[link.second])])
    numbered = dict(zip(map(id, images), np.unique(parts, return_inverse=True)[1].tolist(), strict=True))
    if config.layout == "own":
        images, splits = _without_copies(images, splits, notes)
    return [(image, split, numbered[id(image)]) for image, split in zip(images, splits, strict=True)]


def _draw(
    images: list[Seen], known: np.ndarray, graph: csr_array, config: DatasetConfig, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's side, its group, and whether that is a block of a larger one."""
    names, count = [image.pair.name for image in images], len(images)
    groups, lots = connected_components(graph, directed=False)[1], np.array([name_hash(name) for name in names])
    known = sides.spread(known, graph)
    largest = np.flatnonzero(groups == np.bincount(groups).argmax())
    if len(largest) > max(1, count * (1 - config.val_fraction / 2)):
        blocks = sides.blocks_of(largest, names, graph)
        groups[largest], lots[largest] = count + blocks, blocks - count  # The first blocks go before all others.
        whole = "All images are" if len(largest) == count else f"{len(largest):,} of {count:,} images are"
        notes.append(
            f"{whole} one group, so val holds contiguous blocks of it. Expect lower scores on other clips or scenes."
        )
    _, firsts, groups = np.unique(np.column_stack([groups, known]), axis=0, return_index=True, return_inverse=True)
    sizes, group_lots = np.bincount(groups), np.ones(len(firsts))
    np.minimum.at(group_lots, groups, lots)
    is_many = (sizes > 1) & (group_lots >= 0)  # The least of many lots is small, so its last digits are used.
    group_lots[is_many] = group_lots[is_many] * 2**24 % 1
    chosen = sides.by_lot(known[firsts], sizes, group_lots, config.val_fraction)
    holdings = _holdings(images, groups)
    chosen = sides.with_every_class(chosen, known[firsts] == sides.OPEN, sizes, holdings)
    if chosen.min() == chosen.max():  # All images of one side were removed, so old ones must move.
        chosen = sides.with_every_class(chosen, np.ones(len(chosen), bool), sizes, holdings)
    return chosen[groups], groups, lots < 0


def _holdings(images: list[Seen], groups: np.ndarray) -> csr_array:
    held = [image.measures.classes for image in images]
    classes, holders = np.concatenate(held), np.repeat(groups, list(map(len, held)))
    rows = np.concatenate([classes, np.full_like(classes, classes.max(initial=0) + 1)])
    shape = classes.max(initial=0) + 2, groups.max() + 1
    return (csr_array((np.ones(len(rows)), (rows, np.tile(holders, 2))), shape) > 0).astype(int)


def _graph(links: list[Link], count: int) -> csr_array:
    first, second = np.array([link[:2] for link in links], np.int32).reshape(-1, 2).T
    return csr_array((np.ones(2 * len(links)), (np.r_[first, second], np.r_[second, first])), (count, count))


def _labelled(images: list[Seen], notes: list[str]) -> list[Seen]:
    """Without the blocks of a scene that have nothing to learn from, nor a `test` that has no labels."""
    has_test = any(image.pair.split == "test" and image.measures.classes.size for image in images)

    def is_kept(image: Seen) -> bool:
        is_optional = image.pair.part.startswith("_y") or (image.pair.split == "test" and not has_test)
        return bool(image.measures.classes.size) or not is_optional

    kept = list(filter(is_kept, images)) or images
    if len(kept) < len(images):
        names = [image.pair.name for image in images if not is_kept(image)]
        notes.append(f"Left out, as every pixel is ignored: {listed(names, _SHOWN_NAMES)}")
    return kept


def _without_copies(images: list[Seen], splits: list[str], notes: list[str]) -> tuple[list[Seen], list[str]]:
    """Unless nothing else is there to train on."""
    rows = list(zip(images, splits, strict=True))
    held_out = {image.measures.digest: split for image, split in rows if split != "train"}
    kept = [(image, split) for image, split in rows if split != "train" or image.measures.digest not in held_out]
    if all(split != "train" for _, split in kept):
        return images, splits
    for other in "val", "test":
        if names := [
            each.pair.name for each, split in rows if split == "train" and held_out.get(each.measures.digest) == other
        ]:
            notes.append(f"Left out of train, as copies of images in {other}: {listed(names, _SHOWN_NAMES)}")
    return [image for image, _ in kept], [split for _, split in kept]


def _group_lines(images: list[Seen], splits: list[str], groups: np.ndarray, links: list[Link]) -> list[str]:
    reasons: dict[int, Counter[str]] = defaultdict(Counter)
    for first, _, reason in links:
        reasons[groups[first]][reason] += 1
    if not reasons:
        return []
    sizes, lines = np.bincount(groups), []
    largest = sorted(reasons, key=lambda group: (-sizes[group], group))
    for group in largest[:_SHOWN_GROUPS]:
        members = np.flatnonzero(groups == group)
        where = " and ".join(dict.fromkeys(splits[member] for member in members))
        why = ", ".join(reason for reason, _ in reasons[group].most_common())
        lines.append(f"  {len(members):,} in {where}, as {why}: {listed((images[at].pair.name for at in members), 3)}")
    lines += [f"  … and {len(largest) - _SHOWN_GROUPS:,} more"] * (len(largest) > _SHOWN_GROUPS)
    return ["\n".join([f"Groups: {len(largest):,}, with {sizes[largest].sum():,} of the images", *lines])]


def _leaks(images: list[Seen], splits: list[str], links: list[Link]) -> list[str]:
    lines = [
        f"  {images[first].pair.name} ({splits[first]}) and {images[second].pair.name} ({splits[second]}): {reason}"
        for first, second, reason in links
        if (splits[first] == "train") != (splits[second] == "train")
        if images[first].measures.digest != images[second].measures.digest
    ]
    title = "images that belong together are in two splits, which flatters the scores"
    return [f"{title}:\n  {fault_list(lines, limit=5)}"] if lines else []
