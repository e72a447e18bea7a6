"""Plain folders, with one picture as each image's mask."""

from recaffe.data.sources import naming
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.pairing import Owners, images_and_masks, pair_up
from recaffe.errors import DataError, fault_list

TITLE = "plain folders"


def recognises(files: Files) -> bool:
    return True


def read(files: Files) -> Export:
    export = pair_up(files)
    if files.config.skip_unpaired and export.lone_masks:
        _refuse_second_masks(files, export)
    return export


def _refuse_second_masks(files: Files, export: Export) -> None:
    """To leave one out would turn what it shows into background."""
    owners, masks = Owners(images_and_masks(files)[0]), {pair.image: pair.mask for pair in export.pairs}
    seconds = [
        f"{image} has two masks: {masks[image]} and {mask}"
        for mask in export.lone_masks
        if (image := owners.of(naming.stem_of(mask), files.below(mask))) in masks
    ]
    if seconds:
        remedy = (
            "Choose one with --masks or --mask-suffix (mask_suffix in the config), or remove the other. "
            "To join them, pass --format object_files (format)."
        )
        raise DataError(fault_list(seconds, remedy))
