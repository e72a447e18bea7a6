"""JPEG and anti-aliased masks: blends join their classes, and colours that were painted stay apart."""

from itertools import product

import cv2
import numpy as np
import pytest

from recaffe.data.overlays import voc_colour
from recaffe.errors import DataError
from tests.data.drawing import (
    COLOURS,
    labels_of,
    look,
    save,
    table_of,
    write_pairs,
)

VOC = np.array([voc_colour(index) for index in range(4)], np.uint8)


def discs(seed, colours, smooth):
    picture = np.zeros((96, 128, 3), np.uint8)
    for index, colour in enumerate(colours[1:], start=1):
        centre = (27 * index + 3 * seed, 30 + 8 * index + seed)
        cv2.circle(picture, centre, 19, np.ravel(colour).tolist() * (4 - np.size(colour)), -1, cv2.LINE_8)
    return cv2.GaussianBlur(picture, (3, 3), 0.7) if smooth else picture


@pytest.mark.parametrize("colours", [COLOURS, VOC, np.array([0, 255]), np.array([0, 128, 255, 64])], ids=str)
@pytest.mark.parametrize("damage", ["smooth", 95, 75, "JPEG then PNG"])
def test_blended_edges_do_not_become_classes(tmp_path, colours, damage):
    truths = [discs(seed, np.arange(len(colours)), False)[..., 0] for seed in range(4)]
    masks = [discs(seed, colours, damage == "smooth") for seed in range(4)]
    if damage == "JPEG then PNG":
        masks = [cv2.imdecode(cv2.imencode(".jpg", mask, [cv2.IMWRITE_JPEG_QUALITY, 100])[1], 1) for mask in masks]
    write_pairs(tmp_path, masks, *([".jpg"] if isinstance(damage, int) else []), quality=damage)
    found = look(tmp_path)
    assert (len(found.config.classes), found.config.ignore) == (len(colours), [])
    labels, truths = np.array(labels_of(found)), np.array(truths)
    to_truth = np.array([np.bincount(truths[labels == index]).argmax() for index in range(len(colours))])
    assert (to_truth[labels] == truths).mean() > 0.99
    for index in range(len(colours)):  # No class appears where it was not.
        nearby = cv2.dilate(np.vstack(truths == index).view(np.uint8), np.ones((7, 7)))
        assert nearby[np.vstack(to_truth[labels] == index)].all()


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_rare_class_stays_a_class_beside_blends(tmp_path, suffix):
    masks = [discs(seed, COLOURS[:3], True) for seed in range(5)]
    masks[2][80:88, 100:108] = (40, 60, 255)
    write_pairs(tmp_path, masks, suffix, quality=92)
    found = look(tmp_path)
    assert len(found.config.classes) == 4
    assert 50 <= np.bincount(np.ravel(labels_of(found))).min() <= 80


@pytest.mark.parametrize("size", [(4, 4), (1, 14)])
def test_a_tiny_class_of_one_exact_colour_stays_among_soft_edges(tmp_path, size):
    masks = [discs(seed, COLOURS[:3], True) for seed in range(3)]
    masks[2][80 : 80 + size[0], 100 : 100 + size[1]] = (40, 60, 255)
    write_pairs(tmp_path, masks)
    found = look(tmp_path)
    assert ["#283cff"] in table_of(found)[0]
    assert np.bincount(np.ravel(labels_of(found))).min() == size[0] * size[1]


@pytest.mark.parametrize(("suffix", "line"), [(".jpg", cv2.LINE_8), (".png", cv2.LINE_AA)])
def test_thin_lines_survive_blending(tmp_path, suffix, line):
    points = [np.random.default_rng(seed).integers(96, size=(4, 2)) for seed in range(4)]
    masks = [cv2.polylines(np.zeros((96, 96), np.uint8), [path], False, 255, 1, line) for path in points]
    write_pairs(tmp_path, masks, suffix, quality=85)
    labels, truths = np.array(labels_of(look(tmp_path))), np.array(masks) > 127
    assert labels.max() == 1
    assert (labels & truths).sum() / (labels | truths).sum() > 0.9


@pytest.mark.parametrize("smooth", [False, True])
def test_a_value_that_comes_after_the_survey_is_an_error_not_a_guess(tmp_path, smooth):
    write_pairs(tmp_path, [discs(seed, COLOURS[:3], smooth) for seed in range(3)])
    found = look(tmp_path)
    save(tmp_path / "masks" / "1.png", discs(1, COLOURS, smooth))
    with pytest.raises(DataError, match=r"1\.png: no class has the value '#faf00a'"):
        labels_of(found)


@pytest.mark.parametrize(("shape", "suffix"), [*product(["dot", "line"], [".png", ".jpg"]), ("near colour", ".png")])
def test_a_new_colour_among_soft_edges_is_not_absorbed(tmp_path, suffix, shape):
    write_pairs(tmp_path, [discs(seed, COLOURS[:3], True) for seed in range(3)], suffix, quality=95)
    found, mask = look(tmp_path), discs(1, COLOURS[:3], True)
    if shape == "line":
        cv2.line(mask, (70, 90), (120, 70), (40, 60, 255), 2, cv2.LINE_AA)
    else:
        cv2.circle(mask, (108, 78), *((5, (40, 60, 255)) if shape == "dot" else (15, (230, 30, 75))), -1, cv2.LINE_AA)
    save(tmp_path / "masks" / f"1{suffix}", mask, quality=95)
    with pytest.raises(DataError, match=rf"1\{suffix}: no class has the value '#"):
        labels_of(found)
