"""Which reader a dataset needs, and what holds for the pairs of every format."""

import runpy
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from types import ModuleType, SimpleNamespace

from recaffe.data.config import DatasetConfig
from recaffe.data.sources import naming
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.masks import BACKGROUND, IGNORE, blank_mask
from recaffe.data.sources.readers import (
    cityscapes,
    class_folders,
    coco,
    cvat,
    folders,
    label_studio,
    labelme,
    labelme_folders,
    lists,
    matlab,
    nnunet,
    object_files,
    run_lengths,
    supervisely,
    unreadable,
    via,
    voc,
    yolo,
)
from recaffe.errors import ConfigError, DataError, fault_list, suggestion
from recaffe.formats.files import reading

_OUTLINES = (labelme, coco, supervisely, label_studio, via, cvat, run_lengths, yolo)
"""One dataset may have several of these."""
_PICTURES = (lists, nnunet, cityscapes, voc, labelme_folders, object_files, class_folders, matlab, folders)
"""The first that fits is taken."""

FORMATS = {reader.__name__.rpartition(".")[2]: reader for reader in (*_OUTLINES, *_PICTURES)}


def read_export(files: Files) -> Export:
    config = files.config
    if config.format.endswith(".py"):
        export = replace(_own_reader(config.format).read(files), format=config.format)
    else:
        export = _merged({name: FORMATS[name].read(files) for name in _formats_of(files)})
    _refuse_repeats(export)
    if export.lone_images and all(pair.draw for pair in export.pairs):
        _refuse_empty_files(files)
    if not export.pairs and config.format == "auto":
        unreadable.refuse_known(files)
    if all(pair.split != "test" for pair in export.pairs):  # Competitions publish no masks for their test images.
        export.lone_images = [
            path for path in export.lone_images if naming.split_of_folder(files.images[path]) != "test"
        ]
    if config.unpaired_as_background and export.pairs and not export.lone_masks:
        export.pairs += [files.pair(image, image, blank_mask) for image in export.lone_images]
        export.lone_images = []
    return export


def refuse_unpaired(export: Export, config: DatasetConfig) -> None:
    if export.pairs and (config.skip_unpaired or not export.faults()):
        return
    remedy = "To leave these files out, pass --skip-unpaired (skip_unpaired in the config)."
    if export.format == "folders":
        remedy = (
            "Give each image one mask, with the same name and perhaps a suffix. If an image has several, choose with "
            f"--mask-suffix (mask_suffix). {remedy}"
        )
    if not export.pairs:
        remedy = f"No image in {Path(config.root, config.images)} has a mask in {', '.join(config.masks)}. {remedy}"
    elif not export.lone_masks:
        remedy += " If they show only background, pass --unpaired-as-background (unpaired_as_background)."
    elif config.unpaired_as_background:
        remedy += " No image counts as background while a mask lacks its image, as the two may belong together."
    raise DataError(fault_list(export.faults(), remedy))


def _formats_of(files: Files) -> list[str]:
    config = files.config
    if config.format in FORMATS:
        return [config.format]
    if config.format != "auto":
        raise ConfigError(f'dataset.format is "{config.format}". {suggestion(config.format, ["auto", *FORMATS])}')
    values = [*config.ignore, *(value for entry in config.classes for value in entry.values)]
    is_for_pictures = values and BACKGROUND not in values and IGNORE not in values and files.pictures
    found: list[ModuleType] = [reader for reader in _OUTLINES if reader.recognises(files)]
    if not found or (is_for_pictures and folders.read(files).pairs):
        found = [next(reader for reader in _PICTURES if reader.recognises(files))]
    return [name for name, reader in FORMATS.items() if reader in found]


def _own_reader(path: str) -> SimpleNamespace:
    with reading(path):
        Path(path).stat()
    reader = SimpleNamespace(**runpy.run_path(path))
    if not hasattr(reader, "read"):
        raise ConfigError(f"{path} has no function `read`. Write one that takes Files and returns an Export.")
    return reader


def _merged(exports: dict[str, Export]) -> Export:
    first, *others = exports.values()
    first.format = "auto" if others else next(iter(exports))
    for other in others:
        for part in "pairs", "lone_images", "lone_masks", "names", "notes", "readings":
            getattr(first, part).extend(getattr(other, part))
        paired = {pair.image for pair in first.pairs}
        first.lone_images = [image for image in dict.fromkeys(first.lone_images) if image not in paired]
    return first


def _refuse_empty_files(files: Files) -> None:
    """One that a failed export left has no signature, and its images would pass for background."""
    if empty := [f"{path} is empty" for path in files.annotations(".xml", ".csv", ".tsv") if not path.stat().st_size]:
        raise DataError(fault_list(empty, "Some images have no mask. Export the file again, or remove it."))


def _refuse_repeats(export: Export) -> None:
    masks = defaultdict(list)
    for pair in export.pairs if export.format != "lists" else ():
        masks[pair.image].append(str(pair.mask))
    if repeats := [f"{image} is annotated in {' and '.join(files)}" for image, files in masks.items() if files[1:]]:
        remedy = "Name the files to use after --masks, choose one format with --format, or remove the others."
        raise DataError(fault_list(repeats, remedy))
