"""MATLAB files with one label each, among any other variables."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from recaffe.data.images import Raster
from recaffe.data.sources.export import Export, Files
from recaffe.data.sources.masks import Mask, number_mask
from recaffe.data.sources.pairing import pair_by_name, pair_up
from recaffe.errors import DataError, listed, shape_text
from recaffe.formats.matlab import read_matrices

TITLE = "MATLAB"


def recognises(files: Files) -> bool:
    return bool(files.labels(".mat")) and not pair_up(files).pairs


def read(files: Files) -> Export:
    export = pair_by_name(files, files.images, files.labels(".mat"))
    export.pairs = [replace(pair, draw=partial(mask_in, pair.mask, files.config.read_as)) for pair in export.pairs]
    return export


def mask_in(path: Path, variable: str, image: Raster) -> Mask:
    """Without a `variable`, the one array of whole numbers that has the image's size."""
    arrays = read_matrices(path)
    fitting = [
        name
        for name, array in arrays.items()
        if array.shape in (image.size, image.stored_size) and (array[np.isfinite(array)] % 1 == 0).all()
    ]
    chosen = [variable] if variable else fitting
    if len(chosen) != 1 or chosen[0] not in arrays:
        held = listed(f"{name} ({shape_text(arrays[name].shape[::-1], '×')})" for name in fitting or arrays)
        raise DataError(
            f"{path} holds these arrays: {held}. Its image is {shape_text(image.size[::-1], '×')}. "
            "Say which is the label with --read-as NAME (read_as in the config)."
        )
    return number_mask(arrays[chosen[0]], path)
