"""PASCAL VOC's folders, as CVAT and LabelMe export them too. The masks of objects beside them are not labels."""

from recaffe.data.sources.export import Export, Files, Found
from recaffe.data.sources.pairing import pair_by_name

TITLE = "PASCAL VOC"


def recognises(files: Files) -> bool:
    is_root = files.places == [files.image_folder] and not files.config.mask_suffix
    return is_root and bool(_in(files.pictures, "SegmentationClass") and _in(files.images, "JPEGImages"))


def read(files: Files) -> Export:
    masks = _in(files.pictures, "SegmentationClass")
    pictures = {path: below for path, below in masks.items() if path.suffix.lower() != ".npy"}
    return pair_by_name(files, _in(files.images, "JPEGImages"), pictures or masks)


def _in(found: Found, folder: str) -> Found:
    return {path: below for path, below in found.items() if folder in below.parts}
