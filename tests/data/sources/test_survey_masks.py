"""From masks of every encoding to a class table, and through it to labels."""

import numpy as np
import pytest
from PIL import Image

from recaffe.data.dataset import Dataset
from recaffe.data.overlays import voc_colour
from recaffe.errors import ConfigError, DataError
from recaffe.formats.database import open_database
from tests.data.drawing import (
    COLOURS,
    boxes,
    converted,
    label_of,
    labels_of,
    look,
    same_classes,
    stored,
    table_of,
    with_palette,
    write_json,
    write_pairs,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

TRUTHS = [label_of(seed) for seed in range(6)]
BINARY = [label_of(seed, 2) for seed in range(6)]
VOC = np.array([voc_colour(index) for index in range(256)], np.uint8)


def shuffled_palette(label, seed):
    order = np.random.default_rng(seed).permutation(label.max() + 1)
    return with_palette(order.argsort()[label], COLOURS[order])


def clear_ground(label, opacity=255, colours=COLOURS):
    return np.dstack([np.where(label[..., None], colours[label], 77), (label > 0) * opacity]).astype(np.uint8)


ENCODINGS = {
    "index": lambda label, seed: label,
    "16 bits": lambda label, seed: label.astype(np.uint16) * 1000,
    "greys": lambda label, seed: np.array([0, 128, 255], np.uint8)[label],
    "index in RGB": lambda label, seed: np.dstack([label] * 3),
    "index in red": lambda label, seed: np.dstack([label, 0 * label, 0 * label]),
    "palette": lambda label, seed: with_palette(label),
    "fitted palettes": shuffled_palette,
    "random palettes": lambda label, seed: with_palette(label, np.random.default_rng(seed).integers(256, size=(3, 3))),
    "RGB": lambda label, seed: COLOURS[label],
    "opaque RGBA": lambda label, seed: np.dstack([COLOURS[label], np.full_like(label, 255)]),
    "RGBA without alpha": lambda label, seed: np.dstack([COLOURS[label], 0 * label]),
    "RGBA on clear ground": lambda label, seed: clear_ground(label),
    "faint RGBA": lambda label, seed: clear_ground(label, 90),
    "index, palette and RGB": lambda label, seed: [label, with_palette(label), COLOURS[label]][seed % 3],
    "index and VOC colours": lambda label, seed: [label, VOC[label]][seed % 2],
    "fitted palettes and RGBA": lambda label, seed: [shuffled_palette(label, seed), clear_ground(label)][seed % 3 == 0],
}
BINARY_ENCODINGS = {
    "0 and 1": lambda label, seed: label,
    "0 and 255": lambda label, seed: label * 255,
    "0 and 65535": lambda label, seed: label.astype(np.uint16) * 65535,
    "254 or 255": lambda label, seed: label * (254 + seed % 2),
    "1 bit": lambda label, seed: Image.fromarray(label > 0),
    "white in RGB": lambda label, seed: np.dstack([label * 255] * 3),
    "white at index 0": lambda label, seed: (
        with_palette(1 - label, [(255, 255, 255), (0, 0, 0)]) if seed else label * 255
    ),
    "alpha alone": lambda label, seed: clear_ground(label, colours=0 * COLOURS),
    "mixed": lambda label, seed: [
        label,
        label * 255,
        Image.fromarray(label > 0),
        with_palette(label),
        COLOURS[label],
        clear_ground(label),
    ][seed],
}


def converted_labels(found, out):
    return [label for _, label in stored(converted(found, out)).values()]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_labels(tmp_path, encoding):
    write_pairs(tmp_path, [ENCODINGS[encoding](label, seed) for seed, label in enumerate(TRUTHS)])
    found = look(tmp_path)
    assert len(found.config.classes) == 3
    assert same_classes(converted_labels(found, tmp_path / "out"), TRUTHS)


@pytest.mark.parametrize("encoding", BINARY_ENCODINGS)
def test_every_binary_encoding_gives_background_and_foreground(tmp_path, encoding):
    write_pairs(tmp_path, [BINARY_ENCODINGS[encoding](label, seed) for seed, label in enumerate(BINARY)])
    found = look(tmp_path)
    assert [entry.name for entry in found.config.classes] == ["background", "foreground"]
    np.testing.assert_array_equal(labels_of(found), BINARY)


@pytest.mark.parametrize("kind", ["LabelMe", "COCO polygons", "COCO run lengths", "COCO compressed"])
def test_annotations_give_the_label_database_of_index_masks(tmp_path, kind):
    coco = pytest.importorskip("pycocotools.mask")
    write_pairs(tmp_path, TRUTHS)
    annotations = []
    for seed, label in enumerate(TRUTHS):
        shapes = []
        for index, left, top, right, bottom in boxes(seed):
            corners = [[left, top], [right - 1, bottom - 1]]
            shapes.append({"label": "-ab"[index], "shape_type": "rectangle", "points": corners})
            inside = (label == index).ravel(order="F")
            runs = np.diff([0, *np.flatnonzero(np.diff(inside)) + 1, inside.size]).tolist()
            segmentation = {
                "COCO run lengths": {"size": label.shape, "counts": runs},
                "COCO compressed": {
                    "size": label.shape,
                    "counts": coco.encode(np.asfortranarray(label == index))["counts"].decode(),
                },
            }.get(kind, [[left, top, right, top, right, bottom, left, bottom]])
            annotations.append({"image_id": seed, "category_id": index - 1, "segmentation": segmentation})
        write_json(tmp_path / "labelme" / f"{seed}.json", {"shapes": shapes, "imagePath": f"..\\images\\{seed}.png"})
    images = [{"id": seed, "file_name": f"old/{seed}.png", "height": 48, "width": 72} for seed in range(6)]
    categories = [{"id": 0, "name": "a"}, {"id": 1, "name": "b"}]
    write_json(tmp_path / "coco.json", {"images": images, "annotations": annotations, "categories": categories})

    converted_labels(look(tmp_path), tmp_path / "expected")
    converted_labels(look(tmp_path, masks="labelme" if kind == "LabelMe" else "coco.json"), tmp_path / "found")
    for split in ("train", "val"):
        expected, found = (open_database(tmp_path / name / split / "labels") for name in ("expected", "found"))
        assert (found.keys, list(found)) == (expected.keys, list(expected))


@pytest.mark.parametrize("encode", [np.asarray, lambda label: with_palette(label, VOC), VOC.__getitem__])
def test_255_is_void_beside_class_indices(tmp_path, encode):
    truths = np.array(TRUTHS)
    truths[:, 10:12] = 255
    write_pairs(tmp_path, map(encode, truths))
    np.testing.assert_array_equal(labels_of(look(tmp_path)), truths)


def test_more_than_255_classes_keep_255_as_a_class(tmp_path):
    truth = np.arange(300, dtype=np.uint16).reshape(15, 20).repeat(2, 0).repeat(2, 1)
    truth[0, 0] = 65535
    write_pairs(tmp_path, [truth] * 3)
    labels = converted_labels(look(tmp_path), tmp_path / "out")
    assert labels[0].dtype == np.uint16
    np.testing.assert_array_equal(labels, [truth] * 3)
    assert Dataset(tmp_path / "out").ignore_label == 65535


def test_too_many_classes_are_named_at_once_and_never_converted(tmp_path):
    write_pairs(tmp_path, [np.arange(4097, dtype=np.uint16).reshape(17, 241).repeat(2, 0).repeat(2, 1)] * 3)
    found = look(tmp_path)
    assert "at most 4,096 classes" in found.report
    with pytest.raises(ConfigError, match=r"has 4097 entries\. List from 2 to 4,096 classes"):
        converted_labels(found, tmp_path / "out")


def test_a_speck_of_one_index_beside_an_area_of_the_next_is_not_noise(tmp_path):
    truths = [np.where(label, label + 96 + 2 * seed, 0).astype(np.uint8) for seed, label in enumerate(TRUTHS)]
    truths[0][45, 3:9] = 99
    write_pairs(tmp_path, truths)
    assert same_classes(labels_of(look(tmp_path)), truths)


@pytest.mark.parametrize("values", [(0, 1, 2, 3), (0, 255, 60, 128)])
def test_a_thin_rare_value_in_clean_masks_is_a_class(tmp_path, values):
    truths = np.array(TRUTHS)
    truths[3, 44, 5:25] = 3
    write_pairs(tmp_path, np.array(values, np.uint8)[truths])
    assert same_classes(labels_of(look(tmp_path)), truths)


def test_a_few_pixels_of_a_stray_colour_are_visibly_ignored(tmp_path):
    masks = COLOURS[np.array(TRUTHS)]
    masks[1, 45, 3:6] = (1, 2, 250)
    write_pairs(tmp_path, masks)
    found = look(tmp_path)
    assert found.config.ignore == ["#0102fa"]
    assert "#0102fa is ignored" in found.report
    assert (labels_of(found)[1] == 255).sum() == 3


@pytest.mark.parametrize(
    ("masks", "message", "choice", "table"),
    [
        ([TRUTHS[0], BINARY[1] * 255], "--ignore 255", {"ignore": ["none"]}, ([[0], [1], [2], [255]], [])),
        (
            [with_palette(BINARY[0]), with_palette(BINARY[1], COLOURS[[0, 2]])] * 2,
            "--palettes colours",
            {"palettes": "colours"},
            ([["#000000"], ["#14c85a"], ["#e61e28"]], []),
        ),
        (
            [TRUTHS[0], COLOURS[TRUTHS[1]]],
            "--class-names",
            {"class_names": "0, ground, #000000\n1, road, #E61E28\n2, tree, #14c85a"},
            ([[0], [1, "#e61e28"], [2, "#14c85a"]], []),
        ),
    ],
)
def test_what_is_ambiguous_names_the_files_and_a_choice_that_settles_it(tmp_path, masks, message, choice, table):
    write_pairs(tmp_path, masks)
    with pytest.raises(DataError, match=message) as error:
        look(tmp_path)
    assert "0.png" in str(error.value) and "1.png" in str(error.value)
    if "class_names" in choice:
        (tmp_path / "key.txt").write_text(choice["class_names"])
        choice = {"class_names": tmp_path / "key.txt"}
    assert table_of(look(tmp_path, **choice)) == table


@pytest.mark.parametrize("values", [(0, 1, 2), (0, 1, 255), (0, 12, 15)])
def test_class_indices_saved_as_jpeg_are_refused(tmp_path, values):
    write_pairs(tmp_path, [np.uint8(values)[label].repeat(2, 0).repeat(2, 1) for label in TRUTHS], ".jpg")
    with pytest.raises(DataError, match="again as PNG"):
        look(tmp_path)


def test_swapped_images_and_masks_are_refused(tmp_path):
    write_pairs(
        tmp_path, [np.random.default_rng(seed).integers(256, size=(30, 30, 3), dtype=np.uint8) for seed in (0, 1)]
    )
    with pytest.raises(DataError, match="photograph"):
        look(tmp_path)


def cells(seed, count):
    numbers = np.zeros(60, np.uint16)
    numbers[np.random.default_rng(seed).permutation(60)[:count]] = np.arange(1, count + 1)
    return np.kron(numbers.reshape(6, 10), np.pad(np.ones((6, 6), np.uint16), 1))


def test_masks_that_count_many_objects_have_one_class(tmp_path):
    write_pairs(tmp_path, masks := [cells(seed, 20 + 3 * seed) for seed in range(4)])
    found = look(tmp_path)
    assert "--numbers classes" in found.report
    np.testing.assert_array_equal(converted_labels(found, tmp_path / "out"), np.array(masks) > 0)


def test_masks_that_may_count_a_few_objects_need_a_choice(tmp_path):
    write_pairs(tmp_path, masks := [cells(seed, 3 + seed) for seed in range(4)])
    with pytest.raises(DataError, match=r"3\.png has 6 values.*--numbers objects"):
        look(tmp_path)
    np.testing.assert_array_equal(labels_of(look(tmp_path, numbers="objects")), np.array(masks) > 0)
    np.testing.assert_array_equal(labels_of(look(tmp_path, numbers="classes")), masks)


@pytest.mark.parametrize(
    ("folder", "images", "masks", "classes"),
    [
        ("dubai-aerial", "Tile 2/images", "Tile 2/masks", 6),
        ("isbi-membrane", "image", "label", 2),
        ("labelme-coco", "JPEGImages", "annotations.json", 7),
        ("labelme-json", "data_annotated", "data_annotated", 7),
        ("labelme-voc", "JPEGImages", "SegmentationClass", 21),
    ],
)
def test_public_datasets_have_their_classes(corpus, folder, images, masks, classes):
    assert len(look(corpus / "datasets" / folder, images, masks).config.classes) == classes


def test_labelme_outlines_give_the_masks_that_labelme_exported(corpus):
    drawn = look(corpus / "datasets/labelme-json", "data_annotated", "data_annotated")
    exported = look(corpus / "datasets/labelme-voc", "JPEGImages", "SegmentationClass")
    ours, theirs = (np.concatenate(labels_of(found)) for found in (drawn, exported))
    indices = np.arange(256)
    indices[:7] = [0, 5, 6, 7, 9, 15, 18]  # The export numbers all of VOC's classes, and we only those that are drawn.
    assert (indices[ours] != theirs).sum() <= 1  # Of 544,000: one on the outline where a person meets the sofa.
