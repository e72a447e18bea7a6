"""From the bytes of an image file to the bytes of its mask. Those bytes may be a stranger's."""

import math
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from recaffe.data.images import is_tiff
from recaffe.data.images.tiff_planes import whole_or_refused
from recaffe.data.inputs import Bands
from recaffe.data.overlays import write_label_png
from recaffe.errors import DataError, FormatError
from recaffe.segmentation.prediction.grouping import open_images
from recaffe.segmentation.prediction.segmenter import Segmenter

MOST_PIXELS = 100_000_000
"""A file of a few bytes can claim any size, and its mask is held in memory."""


def mask_of(model: Segmenter, content: bytes, name: str) -> bytes:
    """The PNG that `recaffe predict` writes for such a file. Errors call the file `name`."""
    with tempfile.TemporaryDirectory() as folder:  # Its own, so that the image has no neighbours to be joined with.
        image, mask = Path(folder, "image"), Path(folder, "mask.png")
        image.write_bytes(content)
        try:
            _check_self_contained(image)
            _check_size(image, model.card.bands)
            write_label_png(mask, model.predict(image), model.palette, model.classes)
        except (DataError, FormatError) as error:
            raise type(error)(str(error).replace(str(image), name)) from None
        return mask.read_bytes()


def _check_self_contained(path: Path) -> None:
    """An OME-TIFF can name other files as its planes, and tifffile would open them."""
    if not is_tiff(path):
        return
    import tifffile

    with whole_or_refused(path), tifffile.TiffFile(path) as file:
        if not file.is_ome:
            return
        try:
            root = ElementTree.fromstring(file.ome_metadata or "")
        except ElementTree.ParseError:  # tifffile then does without it.
            return
        if any(part.tag.endswith("UUID") and part.text != root.get("UUID") for part in root.iter()):
            raise DataError(f"{path} is an OME-TIFF that refers to other files. Send the whole image in one file.")


def _check_size(path: Path, bands: Bands | None) -> None:
    image, *others = open_images([path], bands)
    if others:
        raise DataError(f"{path} is a stack of {len(others) + 1} pages, and a mask is one PNG. Send each page apart.")
    if math.prod(image.size) > MOST_PIXELS:
        raise DataError(
            f"{path} has {math.prod(image.size):,} pixels, and the most is {MOST_PIXELS:,}. "
            "Send it in tiles, or use `recaffe predict`."
        )
