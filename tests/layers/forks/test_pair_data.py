from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from recaffe.errors import DataError
from recaffe.formats.schema import TEST, TRAIN
from tests.layers.forks.running import net_of

IMAGE = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
LABEL = IMAGE[..., 0]


@pytest.fixture(autouse=True)
def files(in_a_folder):
    cv2.imwrite("a.png", IMAGE), cv2.imwrite("a_label.png", LABEL)
    Path("list.txt").write_bytes(b"\xef\xbb\xbfa.png\ta_label.png \r\n\r\n")


def batch(kind, options="", transform="", phase=TEST, count=1, tops="data label"):
    field = "dense_image_data_param" if kind == "DenseImageData" else "image_data_param"
    links = " ".join(f'top: "{top}"' for top in tops.split())
    settings = f'{field} {{ source: "list.txt" batch_size: {count} {options} }} transform_param {{ {transform} }}'
    values = net_of(f'layer {{ name: "it" type: "{kind}" {links} {settings} }}', phase)()
    return [values[top].numpy() for top in tops.split()]


@pytest.mark.parametrize(
    ("kind", "options", "transform"),
    [
        ("DenseImageData", "mirror: true crop_height: 4 crop_width: 5", ""),
        ("ImageSegData", "", "mirror: true crop_height: 4 crop_width: 5"),
    ],
)
def test_a_label_follows_its_image_through_every_crop_and_mirror(kind, options, transform):
    images, labels = batch(kind, options, f"{transform} mean_value: 10 scale: 0.5", TRAIN, count=300)
    np.testing.assert_array_equal(images[:, :1], (labels - 10) * 0.5)
    assert labels.shape == (300, 1, 4, 5) and len(np.unique(labels, axis=0)) == 3 * 4 * 2


def test_labels_are_resized_to_the_nearest_and_may_be_smaller():
    images, labels = batch("DenseImageData", "new_height: 12 new_width: 4 label_divide_factor: 2")
    np.testing.assert_array_equal(images[0].transpose(1, 2, 0), cv2.resize(IMAGE, (4, 12)))
    np.testing.assert_array_equal(labels[0, 0], LABEL[:, ::4])


def test_a_small_image_is_padded_with_its_mean_and_the_ignored_label():
    transform = "crop_size: 7 mean_value: [1, 2, 3]"
    images, labels, sizes = batch(
        "ImageSegData", "label_type: PIXEL ignore_label: 9", transform, tops="data label size"
    )
    np.testing.assert_array_equal(
        images[0].transpose(1, 2, 0), np.pad(IMAGE[:, :7] - [1.0, 2, 3], [(0, 1), (0, 0), (0, 0)])
    )
    np.testing.assert_array_equal(labels[0, 0], np.pad(LABEL[:, :7], [(0, 1), (0, 0)], constant_values=9))
    assert sizes.tolist() == [[[[6, 7]]]]


def test_scale_factors_are_drawn_from():
    _, labels = batch("ImageSegData", "ignore_label: 999", "crop_size: 8 scale_factors: [0.5, 1]", count=20)
    assert set((labels != 999).sum((1, 2, 3))) == {3 * 4, 6 * 8}


@pytest.mark.parametrize(("line", "options", "value"), [("a.png 3", "", 3), ("a.png", "label_type: NONE", 255)])
def test_a_label_may_be_a_number_or_missing(line, options, value):
    Path("list.txt").write_text(line)
    np.testing.assert_array_equal(batch("ImageSegData", options)[1], np.full((1, 1, 6, 8), value))


def test_heds_labels_are_the_bright_pixels_and_choose_its_loss():
    np.testing.assert_array_equal(batch("ImageLabelmapData")[1][0, 0], LABEL >= 128)
    net = net_of(
        """layer { name: "it" type: "ImageLabelmapData" top: "x" top: "t"
                 image_data_param { source: "list.txt" is_color: false } }
        layer { name: "loss" type: "SigmoidCrossEntropyLoss" bottom: "x" bottom: "t" top: "loss" }"""
    )
    assert net.layers[-1].spec.type == "BalancedSigmoidCrossEntropyLoss"


def test_a_palette_gives_its_indices():
    picture = Image.fromarray(LABEL // 128)
    picture.putpalette([0, 0, 0, 128, 0, 0])
    picture.save("a_label.png")
    np.testing.assert_array_equal(batch("DenseImageData")[1][0, 0], LABEL // 128)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.png", "list.txt:1: 1 fields"),
        ("a.png gone.png", "gone.png: no such file"),
        ("a.png a.png", "list.txt:1: a.png has colours"),
        ("a.png small.png", "list.txt:1: the image is 6x8, and its label 2x2"),
        ("", "is empty"),
    ],
)
def test_a_faulty_list_is_refused_at_once(line, message):
    cv2.imwrite("small.png", LABEL[:2, :2])
    Path("list.txt").write_text(line)
    with pytest.raises(DataError, match=message):
        batch("DenseImageData")
