"""From a dataset's config to its samples: each is read once here, to be checked, grouped and given its split."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from tqdm import tqdm

from recaffe.data.channels import read_channels
from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import ignore_label_for
from recaffe.data.images import WHOLE, ImageFile
from recaffe.data.images.geo import footprint
from recaffe.data.inputs import Bands
from recaffe.data.overlays import voc_colour
from recaffe.data.parallel import all_or_faults, ordered_attempts
from recaffe.data.sources import shapes
from recaffe.data.sources.bands import checked_bands
from recaffe.data.sources.class_table import ClassTable
from recaffe.data.sources.layouts import find_pairs
from recaffe.data.sources.pieces import Block, pieces_of
from recaffe.data.sources.shelf import Shelf
from recaffe.data.sources.source import Loaded, Measures, Pair, Sample, Source
from recaffe.data.sources.splits.ledger import Ledger
from recaffe.data.sources.splits.looks import Look
from recaffe.errors import located


def open_source(config: DatasetConfig, ledger: Ledger | None = None) -> Source:
    """The `ledger` has the sides of earlier images, and gains those of new ones."""
    if config.layout == "shapes":
        return _shapes(config)
    notes: list[str] = []
    return paired_source(config, find_pairs(config, notes), ledger, notes)


def paired_source(
    config: DatasetConfig,
    pairs: list[Pair],
    ledger: Ledger | None = None,
    notes: Sequence[str] = (),
    describe: Callable[[list[Pair], DatasetConfig, list[str]], Bands | None] = checked_bands,
) -> Source:
    from recaffe.data.sources.splits.groups import Seen  # SciPy takes long to load, and every stage imports this.
    from recaffe.data.sources.splits.splitting import is_drawn, split_up

    table, known = ClassTable(config), ledger or Ledger()
    drawn = [pair for pair in pairs if pair.split == "train"] if is_drawn(pairs, config) else []

    def is_lone(pair: Pair) -> bool:
        return bool(drawn) and pair.split == "train" and (not drawn[1:] or known.has_blocks(pair))

    pieces = list(pieces_of(pairs, config, is_lone))
    source = Source(table.names, table.palette, [], describe(pieces, config, said := list(notes)), said)
    labels, loaders = Shelf(), {}

    def look_at(piece: Pair) -> Seen:
        image, mask = piece.aligned(config.masks_drawn_on)
        with located(piece.place):
            label = table.label(mask)
        channels, missing = read_channels(image, source.bands)
        if missing is not None:
            label[missing] = ignore_label_for(len(table.names))
        loaders[id(piece)] = partial(_load, piece, source.bands, labels.put(label))
        on_map = footprint(image.whole, image.window) if isinstance(image, Block) else footprint(image, WHOLE)
        return Seen(piece, Measures.of(channels, label, len(table.names)), Look.of(channels), on_map)

    for seen, split, group in split_up(_each(look_at, pieces), config, known, source.notes, source.warnings):
        source.samples.append(Sample(seen.pair.name, split, loaders[id(seen.pair)], seen.measures, group))
    return source


def _load(pair: Pair, bands: Bands | None, label: Callable[[], np.ndarray]) -> Loaded:
    image = pair.opened()
    content = image.content if isinstance(image, ImageFile) and image.format in ("JPEG", "PNG") else None
    caffe_reads_it = not bands and image.is_plain() and image.dtype == np.uint8
    return Loaded(lambda: read_channels(image, bands)[0], label(), content if caffe_reads_it else None)


def _shapes(config: DatasetConfig) -> Source:
    def load(*seed: int) -> Loaded:
        image, label = shapes.draw_scene(np.random.default_rng(seed))
        return Loaded(lambda: image, label)

    def sample(place: tuple[int, str, int]) -> Sample:
        stream, split, index = place
        draw = partial(load, config.shapes.seed % 2**32, stream, index)
        group = index + stream * config.shapes.train_images
        scene = draw()
        measures = Measures.of(scene.image, scene.label, len(shapes.CLASSES))
        return Sample(f"{split}-{index:04d}", split, draw, measures, group)

    counts = {"train": config.shapes.train_images, "val": config.shapes.val_images}
    places = [(stream, split, index) for stream, split in enumerate(counts) for index in range(counts[split])]
    palette = [voc_colour(index) for index in range(len(shapes.CLASSES))]
    return Source(list(shapes.CLASSES), palette, _each(sample, places))


def _each[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    outcomes = ordered_attempts(function, items)
    return all_or_faults(tqdm(outcomes, "Reading", len(items), leave=False, unit="image", disable=None))
