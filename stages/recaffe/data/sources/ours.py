"""Files that `recaffe predict` wrote, among the user's own."""

from pathlib import Path

from recaffe.data.images import TiffImage, open_pages
from recaffe.data.images.finding import TIFF_SUFFIXES
from recaffe.data.overlays import made_by_recaffe
from recaffe.errors import RecaffeError


def is_ours(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return made_by_recaffe(path)
    try:
        page = open_pages(path)[0]
    except RecaffeError:
        return False
    return isinstance(page, TiffImage) and page.software.startswith("recaffe")


def goes_with_a_prediction(path: Path) -> bool:
    return path.name.endswith((".overlay.jpg", ".probabilities.tif")) and is_ours(path)
