"""Images without a mask, and masks without an image: which of them are no fault, and what to do about the rest."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from recaffe.data.config import DatasetConfig
from recaffe.data.sources import naming
from recaffe.data.sources.export import Export
from recaffe.data.sources.ours import is_ours
from recaffe.errors import DataError, fault_list

_NAME_AND_WORD = re.compile(r"(.+)[-_. ]([^\W\d_]+)")


def drop_predictions(export: Export) -> None:
    """Our own pictures are no images to train on. One file of each kind shows whether a folder has any."""
    kinds = defaultdict(list)
    for path in export.lone_images:
        kinds[path.parent, path.suffix, path.stem.endswith(".overlay")].append(path)
    if ours := {path for paths in kinds.values() if is_ours(paths[0]) for path in paths if is_ours(path)}:
        export.lone_images = [path for path in export.lone_images if path not in ours]
        export.notes.append(f"Left out, as recaffe made them: {len(ours):,} pictures, such as {min(ours)}.")


def refuse_unpaired(export: Export, config: DatasetConfig) -> None:
    if export.pairs and (config.skip_unpaired or not export.faults()):
        return
    remedy = "To leave these files out, pass --skip-unpaired (skip_unpaired in the config)."
    if export.format == "folders":
        remedy = (
            "Give each image one mask, with the same name and perhaps a suffix. If an image has several, choose with "
            f"--mask-suffix (mask_suffix). {_class_word_hint(export.lone_images, export.lone_masks)}{remedy}"
        )
    if export.format == "folders" and (unread := [name for name in config.masks if name.endswith((".json", ".xml"))]):
        remedy = f"{unread[0]} is not read, as a dataset has either pictures or annotations. Export it as masks."
    elif not export.pairs:
        images, *masks = (str(Path(config.root, part)) for part in (config.images, *config.masks))
        where = "" if masks == [images] else f" in {', '.join(masks)}"
        remedy = f"No image in {images} has a mask{where}. {remedy}"
    elif not export.lone_masks:
        if not all(naming.says_mask(path.stem) for path in export.lone_images):
            remedy += " If they show only background, pass --unpaired-as-background (unpaired_as_background)."
    elif config.unpaired_as_background:
        remedy += " No image counts as background while a mask lacks its image, as the two may belong together."
    raise DataError(fault_list(export.faults(), remedy))


def _class_word_hint(images: Sequence[Path], masks: Sequence[Path]) -> str:
    """For masks such as a_car.png and a_boat.png."""
    stems = {image.stem for image in images}
    for mask in masks:
        if (parts := _NAME_AND_WORD.fullmatch(mask.stem)) and parts[1] in stems and naming.identity(parts[2]):
            moved = Path(mask.parent.name, parts[2], parts[1] + mask.suffix)
            return f'If "{parts[2]}" in {mask.name} is a class, give each class a folder, as in {moved}. '
    return ""
