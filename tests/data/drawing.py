"""Small datasets, saved in the ways in which people save them."""

import json

import numpy as np
from omegaconf import OmegaConf
from PIL import Image

from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import Dataset
from recaffe.data.sources.loading import open_source
from recaffe.data.sources.survey import Choices, survey
from recaffe.data.store.conversion import convert_dataset

COLOURS = np.array([(0, 0, 0), (230, 30, 40), (20, 200, 90), (250, 240, 10)], np.uint8)


def boxes(seed, classes=3):
    """(class, left, top, right, bottom), apart from each other; the ends are exclusive."""
    random = np.random.default_rng(seed)
    return [
        (
            label,
            left := 22 * label - 20 + int(random.integers(3)),
            top := int(random.integers(2, 16)),
            left + 16,
            top + 18,
        )
        for label in range(1, classes)
    ]


def label_of(seed, classes=3):
    label = np.zeros((48, 72), np.uint8)
    for index, left, top, right, bottom in boxes(seed, classes):
        label[top:bottom, left:right] = index
    return label


def image_of(label, seed=0):
    noise = np.random.default_rng(seed).integers(0, 20, (*label.shape, 3))
    return (noise + 60 * (label[..., None] % 4)).astype(np.uint8)


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **options)
    return path


def with_palette(indices, colours=COLOURS):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.asarray(colours, np.uint8).tobytes())
    return picture


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_pairs(root, masks, suffix=".png", **options):
    """images/N.png and masks/N.png for each of the pictures `masks`."""
    for number, mask in enumerate(masks):
        shape = np.asarray(mask).shape[:2]
        save(root / "images" / f"{number}.png", image_of(np.zeros(shape, np.uint8), number))
        save(root / "masks" / f"{number}{suffix}", mask, **options)


def look(root, images="images", masks="masks", **choices):
    return survey(root / images, [root / masks], Choices(**choices))


def labels_of(found):
    """What conversion would store, in the order of the names."""
    return [sample.load().label for sample in open_source(found.config).samples]


def sides_of(found, ledger=None):
    return {sample.name: sample.split for sample in open_source(found.config, ledger).samples}


def converted(found, out):
    """Through the YAML, as the pipeline goes."""
    config = OmegaConf.merge(OmegaConf.structured(DatasetConfig), OmegaConf.create(found.yaml()))
    out.mkdir()
    convert_dataset(OmegaConf.to_object(config), out)
    return Dataset(out)


def stored(dataset):
    """Each image and label, in the order of the names."""
    found = {split.names[i]: split[i] for split in dataset.splits.values() for i in range(len(split))}
    return dict(sorted(found.items(), key=lambda item: item[0].rpartition("/")[::-1]))


def table_of(found):
    return [entry.values for entry in found.config.classes], found.config.ignore


def same_classes(labels, truths):
    """Whether they are equal up to the order of the classes."""
    pairs = np.unique(np.stack([np.ravel(labels), np.ravel(truths)]), axis=1)
    return pairs.shape[1] == len(set(pairs[0])) == len(set(pairs[1]))
