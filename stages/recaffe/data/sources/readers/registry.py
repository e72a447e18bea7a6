"""Which reader a dataset needs, and what holds for the pairs of every format."""

from collections import defaultdict
from types import ModuleType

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
from recaffe.data.sources.readers.own import read_own
from recaffe.data.sources.unpaired import drop_predictions
from recaffe.errors import ConfigError, DataError, fault_list, suggestion

_OUTLINES = (labelme, coco, supervisely, label_studio, via, cvat, run_lengths, yolo)
"""One dataset may have several of these."""
_PICTURES = (lists, nnunet, cityscapes, voc, labelme_folders, object_files, class_folders, matlab, folders)
"""The first that fits is taken."""

FORMATS = {reader.__name__.rpartition(".")[2]: reader for reader in (*_OUTLINES, *_PICTURES)}


def read_export(files: Files) -> Export:
    config = files.config
    if config.format.endswith(".py"):
        export = read_own(files)
    else:
        export = _merged({name: FORMATS[name].read(files) for name in _formats_of(files)})
    _refuse_repeats(export)
    drop_predictions(export)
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
