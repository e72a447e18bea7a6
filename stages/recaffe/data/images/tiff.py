"""What a TIFF's tags mean: which pages are images and which bands, colour, alpha and nodata."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from recaffe.data.images.rasters import WHOLE, Raster, Window, upright
from recaffe.data.images.tiff_planes import Planes, whole_or_refused
from recaffe.errors import DataError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GDAL_NODATA = 42113
PIXEL_SCALE, TIE_POINTS, TRANSFORM, GEO_KEYS = 33550, 33922, 34264, 34735
_GEO_TAGS = (PIXEL_SCALE, TIE_POINTS, TRANSFORM, GEO_KEYS, 34736, 34737, 50844)
"""The others are the numbers and texts of the projection's keys, and a satellite's polynomials."""

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _YCBCR = 0, 1, 2, 3, 6
_ORIENTATION, _GDAL_METADATA = 274, 42112
_JPEG = (6, 7)
_ALPHAS = (1, 2)
_SIDE_PICTURES = ("Thumbnail", "Label", "Macro")
"""Of a scanned slide."""
_MOST_UNTAGGED_BANDS = 16
_DESCRIBED_BAND = re.compile(r'sample="(\d+)" role="description">([^<]*)<')
_OME_CHANNEL = re.compile(r'<(?:\w+:)?Channel\s(?:[^>]*?\bName="([^"]*)")?')
_NAMED_COLOUR = re.compile(r'sample="(\d+)" role="(?:colorinterp|description)">(red|green|blue)<', re.IGNORECASE)


class TiffImage(Raster):
    format = "TIFF"

    def __init__(
        self, place: Path | str, channels: Sequence[Planes], shown: Planes | None, sideways: bool, names: Sequence[str]
    ) -> None:
        """`shown` is GDAL's mask. `sideways` is for an array that was saved with one row on each page.

        `names` are those that OME or ImageJ gives to the file's channels.
        """
        self.place, self.channels, self._shown, self._sideways = place, channels, shown, sideways
        self.path, page = channels[0].path, channels[0].layout
        self.tags = page.tags
        self.software: str = page.software
        self.description = page.description
        self.is_planar_array = page.is_shaped and page.shaped[0] > 1
        """Saved from an array of 3 or 4 planes, which tifffile takes for colours unless it is told otherwise."""
        self.is_lossy = page.compression in _JPEG
        # tifffile reads a tag's value when it is first asked for, which must be while the file is open.
        self.geo = {code: self.tags[code] for code in _GEO_TAGS if self.tags.valueof(code) is not None}
        self.is_placed = TIE_POINTS in self.geo or TRANSFORM in self.geo
        turn = self.tags.valueof(_ORIENTATION)
        self._turn = turn if turn in range(1, 9) and not self.is_placed else 1  # Coordinates go by the stored rows.
        height, width = (len(channels), page.imagelength) if sideways else (page.imagelength, page.imagewidth)
        self.size = (width, height) if self._turn > 4 else (height, width)
        self.nodata = float(text) if (text := self.tags.valueof(GDAL_NODATA)) else None

        self.palette = None
        if page.photometric == _PALETTE and page.samplesperpixel == len(channels) == 1:
            self.palette = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).T.astype(np.uint8)
        # To ImageJ, a palette or an inversion is only a way of showing the numbers.
        self._through_palette = self.palette is not None and not page.is_imagej
        self._inverted = page.photometric == _WHITE_IS_ZERO and page.dtype.kind in "bu" and not page.is_imagej

        self.band_count = page.imagewidth if sideways else page.samplesperpixel * len(channels)
        self.band_count = 3 if self._through_palette else self.band_count
        if len(channels) == 1:
            extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
            self.alpha = next((band for band, kind in extras if kind in _ALPHAS), None)
        named = {name.lower(): int(band) for band, name in _NAMED_COLOUR.findall(self.tags.valueof(_GDAL_METADATA, ""))}
        if len(set(named.values()).intersection(range(self.band_count))) == 3:
            self.colours = (named["red"], named["green"], named["blue"])
        elif page.photometric in (_RGB, _YCBCR) or self._through_palette:
            self.colours = (0, 1, 2)
        described = dict(_DESCRIBED_BAND.findall(self.tags.valueof(_GDAL_METADATA, "")))
        self.band_names = tuple(names[: len(channels)] if channels[1:] else ()) or tuple(
            described.get(str(band), "") for band in range(self.band_count)
        )

    @property
    def dtype(self) -> np.dtype:
        stored = self.channels[0].layout.dtype
        return np.dtype(np.uint8) if stored.kind == "b" or self._through_palette else stored

    def numbers(self, window: Window = WHOLE) -> np.ndarray:
        """H×W×samples as they are stored, which is what a mask means."""
        return self._read(self.channels, window)

    def bands(self, window: Window = WHOLE) -> np.ndarray:
        values, bits = self.numbers(window), self.channels[0].layout.bitspersample
        if self.palette is not None and self._through_palette:
            return np.take(self.palette, values[..., 0], axis=0)
        values = values.astype(self.dtype, copy=False)
        if self._inverted:
            values[..., 0] = 2**bits - 1 - values[..., 0]
        return values * np.uint8(255 // (2**bits - 1)) if bits in (1, 2, 4) else values

    def missing(self, bands: np.ndarray, window: Window = WHOLE, used: Sequence[int] = ()) -> np.ndarray | None:
        signs: list[Any] = [super().missing(bands)]
        if self.nodata is not None:
            stored = self.numbers(window) if self._inverted or self._through_palette else bands[..., self.data_bands]
            signs.append(self.is_nodata(stored).all(axis=2))
        if self.alpha is not None and self.alpha not in used:
            signs.append(bands[..., self.alpha] == 0)
        if self._shown:
            signs.append(self._read([self._shown], window)[..., 0] == 0)
        found = [sign for sign in signs if sign is not None]
        return np.logical_or.reduce(found) if found else None

    def is_nodata(self, values: np.ndarray, band: int = 0) -> np.ndarray:
        """The tag's text may be the lowest float with too few digits."""
        if values.dtype.kind == "f" and abs(self.nodata or 0) > 1e38:
            return np.abs(values) > 1e38
        return values == self.nodata

    def _read(self, channels: Sequence[Planes], window: Window) -> np.ndarray:
        page = channels[0].layout
        rows, columns = range(page.imagelength), range(page.imagewidth)
        if self._sideways:
            return np.stack([each.read(rows[window[1]], columns)[..., 0] for each in channels[window[0]]])
        if self._turn == 1:
            rows, columns, window = rows[window[0]], columns[window[1]], WHOLE
        parts = [each.read(rows, columns, 0 if each is self._shown else self.nodata or 0) for each in channels]
        return upright(np.concatenate(parts, axis=2) if parts[1:] else parts[0], self._turn)[window]


def tiff_images(path: Path) -> tuple[TiffImage, ...]:
    """None for colours of other kinds, such as a printer's, which are left to OpenCV."""
    status = path.stat()
    return _images(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=32)  # Each page of a stack would otherwise parse all the others.
def _images(path: Path, version: object) -> tuple[TiffImage, ...]:
    import tifffile

    found: list[tuple[list[Planes], bool]] = []
    shown = None
    with whole_or_refused(path), tifffile.TiffFile(path) as file:
        is_undescribed = all(series.kind == "generic" for series in file.series)
        # tifffile would sort such pages by size, and take a smaller one for an overview.
        for series in [tifffile.TiffPageSeries([page]) for page in file.pages] if is_undescribed else file.series:
            page = series.keyframe
            if page.is_mask:
                shown = shown or _planes(path, series)[0]
            elif not (found and (page.is_reduced or series.name in _SIDE_PICTURES)):
                is_known = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE)
                if not is_known and not (page.photometric == _YCBCR and page.compression in _JPEG):
                    return ()
                found += _by_image(series, _planes(path, series))
        if not found:
            raise EOFError
        places = [f"{path}, page {number}" if found[1:] else str(path) for number in range(len(found))]
        names = _OME_CHANNEL.findall(file.ome_metadata or "") or (file.imagej_metadata or {}).get("Labels", [])
        return tuple(
            TiffImage(place, channels, None if found[1:] else shown, sideways, names)
            for place, (channels, sideways) in zip(places, found, strict=True)
        )


def _planes(path: Path, series: Any) -> list[Planes]:
    page = series.keyframe
    if page.imagedepth > 1 or page.dtype.kind == "c" or series.is_multifile:
        found = "a part of an image in several files" if series.is_multifile else "a volume or complex numbers"
        raise DataError(
            f"{path} holds {found}. Save each image in one file, as real numbers with a page for each slice."
        )
    if page.compression in _JPEG and page.shaped[0] > 1:
        page.is_jfif = True  # Or tifffile would tell the codec that each grey plane is RGB.
    _ = page.decode  # Made now, as it looks into a JPEG's data.
    if series.dataoffset is not None:  # ImageJ describes only the first page of a large stack.
        starts = range(series.dataoffset, series.dataoffset + series.nbytes, page.nbytes)
        return [Planes(path, page, (start,), (page.nbytes,), True) for start in starts]
    return [Planes(path, page, each.dataoffsets, each.databytecounts, page.is_final) for each in series.pages]


def _by_image(series: Any, pages: list[Planes]) -> Iterator[tuple[list[Planes], bool]]:
    """Pages along an axis of channels are the bands of one image."""
    axes, shape, page = series.axes, series.shape, series.keyframe
    is_array = series.kind == "shaped" and len(shape) == 3 and page.samplesperpixel == 1 and len(pages) > 1
    if is_array and (axes[:2] == "YX" or shape[2] <= _MOST_UNTAGGED_BANDS < min(shape[:2])):
        yield pages, True
        return
    outer = next(count for count in range(len(shape) + 1) if math.prod(shape[:count]) == len(pages))
    order = np.arange(len(pages)).reshape(shape[:outer])
    by_image = np.moveaxis(order, axes.index("C"), -1) if "C" in axes[:outer] else order[..., None]
    for indices in by_image.reshape(-1, by_image.shape[-1]):
        yield [pages[index] for index in indices], False
