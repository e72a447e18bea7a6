"""From pairs of files to images that can be trained on: the pages of a stack, and the blocks of a scene."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise, product
from pathlib import Path
from threading import Lock

import numpy as np

from recaffe.data.config import DatasetConfig
from recaffe.data.images import WHOLE, Joined, Raster, TiffImage, Window, open_pages
from recaffe.data.images.finding import TIFF_SUFFIXES
from recaffe.data.sources.grids import check_grid
from recaffe.data.sources.masks import Mask, mask_of
from recaffe.data.sources.source import Pair
from recaffe.errors import DataError, RecaffeError

SCENE_VALUES = 2**27
"""A TIFF with more is cut into blocks, as training decodes a whole record for each crop."""
BLOCK_SIDE = 1024

_BLOCKS_OF_A_LONE_IMAGE = 25
_SMALLEST_SIDE = 64
_MOST_PAGES_AS_BANDS = 32
_whole_lock = Lock()


def pieces_of(pairs: Iterable[Pair], config: DatasetConfig, is_lone: Callable[[Pair], bool]) -> Iterator[Pair]:
    """An image that `is_lone` is cut so that a part of it can be held out. A bad file fails when its piece is read."""
    for pair in pairs:
        stands_alone = is_lone(pair)
        try:
            pieces = _pieces(pair, config, stands_alone)
        except RecaffeError as error:
            pieces = [replace(pair, open=partial(_refuse, str(error)))]
        for piece in pieces:
            yield replace(piece, draw=partial(_one_class, piece)) if config.numbers == "objects" else piece


class Block(Raster):
    def __init__(self, whole: Raster, window: Window) -> None:
        self.whole, self.window = whole, window
        self.place, self.format, self.size = whole.place, whole.format, (*(part.stop - part.start for part in window),)
        self.band_count, self.alpha, self.colours = whole.band_count, whole.alpha, whole.colours
        self.band_names = whole.band_names

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    def bands(self, window: Window = WHOLE) -> np.ndarray:
        return self.whole.bands(self.window)[window]

    def missing(self, bands: np.ndarray, window: Window = WHOLE, used: Sequence[int] = ()) -> np.ndarray | None:
        assert window == WHOLE
        return self.whole.missing(bands, self.window, used)

    def is_nodata(self, values: np.ndarray, band: int = 0) -> np.ndarray:
        return self.whole.is_nodata(values, band)


def _pieces(pair: Pair, config: DatasetConfig, is_lone: bool) -> list[Pair]:
    for path in filter(_is_tiff, (pair.mask, *pair.also)) if _is_tiff(pair.image) else ():
        check_grid(open_pages(pair.image)[0], path)
    if pair.open or not (is_lone or _is_tiff(pair.image)):
        return _blocks(pair, pair.opened(), None, config, is_lone) if is_lone else [pair]
    pages = open_pages(pair.image)
    mask_pages = open_pages(pair.mask) if _is_tiff(pair.mask) and not pair.draw else []
    if len(pages) == 1 >= len(mask_pages):
        return _blocks(pair, pages[0], next(iter(mask_pages), None), config, is_lone)
    if len(pages) == len(mask_pages):
        return [
            replace(
                _part(pair, f"_p{page:03d}"),
                open=partial(_page, pair.image, page),
                draw=partial(_mask, pair.mask, page),
            )
            for page in range(len(pages))
        ]
    if len(mask_pages) > 1 or len(pages) > _MOST_PAGES_AS_BANDS or pages[0].band_count > 1:
        raise DataError(
            f"{pair.image} has {len(pages)} pages, but its mask {pair.mask} has {len(mask_pages) or 1}. "
            "Give each page of the image a page of class numbers."
        )
    joined = replace(pair, open=partial(_joined, pair.image))  # One label for all pages makes them bands.
    return _blocks(joined, joined.opened(), next(iter(mask_pages), None), config, is_lone)


def _blocks(pair: Pair, image: Raster, mask: Raster | None, config: DatasetConfig, is_lone: bool) -> list[Pair]:
    area = math.prod(image.size)
    if not is_lone and area * max(image.band_count, 3) <= SCENE_VALUES:
        return [pair]
    side = np.clip(math.sqrt(area / _BLOCKS_OF_A_LONE_IMAGE), _SMALLEST_SIDE, BLOCK_SIDE)
    edges = (np.linspace(0, length, max(round(length / side), 1) + 1).astype(int).tolist() for length in image.size)
    windows: list[Window] = list(product(*([slice(*span) for span in pairwise(each)] for each in edges)))  # type: ignore[arg-type]
    if len(windows) < 4:
        return [pair]
    if isinstance(mask, TiffImage) and image.orientation == 1:
        if mask.size != image.size:
            raise pair.misfit(image.size, mask.size)
        draw: Callable[..., Mask] = partial(_mask_window, mask)
    else:
        draw = partial(_cut_mask, partial(pair.aligned, config.masks_drawn_on))
    return [
        replace(
            _part(pair, f"_y{window[0].start}_x{window[1].start}"),
            open=partial(Block, image, window),
            draw=partial(draw, window),
        )
        for window in windows
    ]


def _part(pair: Pair, part: str) -> Pair:
    return replace(pair, name=pair.name + part, part=part)


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def _page(path: Path, page: int) -> Raster:
    return open_pages(path)[page]


def _joined(path: Path) -> Raster:
    return Joined(open_pages(path))


def _mask(path: Path, page: int, image: Raster) -> Mask:
    return mask_of(_page(path, page))


def _mask_window(mask: TiffImage, window: Window, image: Raster) -> Mask:
    return mask_of(mask, window)


def _cut_mask(read: Callable[[], tuple[Raster, Mask]], window: Window, image: Raster) -> Mask:
    with _whole_lock:
        return _whole_mask(read).cut(window)


@lru_cache(maxsize=2)
def _whole_mask(read: Callable[[], tuple[Raster, Mask]]) -> Mask:
    return read()[1]


def _one_class(pair: Pair, image: Raster) -> Mask:
    return pair.drawn(image).as_one_class()


def _refuse(message: str) -> Raster:
    raise DataError(message)
