"""Masks of images that EXIF turns."""

import numpy as np
import pytest

from recaffe.errors import DataError
from tests.data.drawing import (
    exif,
    image_of,
    label_of,
    labels_of,
    look,
    save,
)

TRUTHS = [label_of(seed) for seed in range(2)]
UNDO = {2: np.fliplr, 3: lambda a: a[::-1, ::-1], 6: np.rot90, 8: lambda a: np.rot90(a, -1)}


@pytest.mark.parametrize("orientation", UNDO)
@pytest.mark.parametrize("mask_kind", ["upright", "stored", "tagged"])
@pytest.mark.parametrize("width", [48, 72])
def test_exif_rotation_never_misaligns_a_mask(tmp_path, orientation, mask_kind, width):
    truths = [label[:, :width] for label in TRUTHS]
    for seed, label in enumerate(truths):
        turned = UNDO[orientation](label)
        save(tmp_path / "images" / f"{seed}.jpg", image_of(turned), exif=exif(orientation))
        tag = exif(orientation if mask_kind == "tagged" else 1)
        save(tmp_path / "masks" / f"{seed}.png", label if mask_kind == "upright" else turned, exif=tag)
    np.testing.assert_array_equal(labels_of(look(tmp_path)), truths)


def test_exif_rotation_without_evidence_asks(tmp_path):
    for seed in range(2):
        save(tmp_path / "images" / f"{seed}.jpg", image_of(0 * TRUTHS[0]), exif=exif(3))
        save(tmp_path / "masks" / f"{seed}.png", TRUTHS[seed])
    with pytest.raises(DataError, match=r"(?s)0\.png fits.*--masks-drawn-on"):
        look(tmp_path)
    np.testing.assert_array_equal(labels_of(look(tmp_path, masks_drawn_on="stored"))[0], UNDO[3](TRUTHS[0]))
