"""Files that look like one thing and mean another."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from recaffe.data.sources.survey import Choices, survey
from recaffe.errors import DataError
from tests.data.drawing import labels_of, look, same_classes, save, table_of, write_json, write_pairs

SIDE = 48
NOTHING = np.zeros((SIDE, SIDE), np.uint8)


def bar(place, value=255):
    mask = NOTHING.copy()
    mask[14 * place + 2 : 14 * place + 12, 5:30] = value
    return mask


def noise(seed, bands=3, top=255, dtype=np.uint8):
    return np.random.default_rng(seed).integers(top // 30, top, (SIDE, SIDE, bands)).astype(dtype)


def write_rasters(root, images, **options):
    (root / "images").mkdir()
    for number, image in enumerate(images):
        tifffile.imwrite(root / f"images/{number}.tif", image, **options)
        save(root / f"masks/{number}.png", bar(0) + bar(2))


def coco(names, annotations):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    return {"images": images, "categories": [{"id": 1, "name": "a"}], "annotations": annotations}


def triangle(number):
    return {"image_id": number, "category_id": 1, "segmentation": [[0, 0, 20, 0, 20, 20]]}


def test_a_fourth_band_that_is_mostly_zero_is_a_band_and_hides_no_label(tmp_path):
    images = [noise(seed, 4, 3000, np.uint16) for seed in range(3)]
    for image in images:
        image[14:, :, 3] = 0
    write_rasters(tmp_path, images)
    found = look(tmp_path)
    assert found.bands.count == 4 and same_classes(labels_of(found), [bar(0) + bar(2)] * 3)


@pytest.mark.parametrize(("dtype", "nodata"), [(np.float32, -9999), (np.uint16, 65535)])
def test_nodata_in_one_band_is_no_part_of_its_range(dtype, nodata, tmp_path):
    images = [noise(seed, 5, 3000, dtype) for seed in range(3)]
    for image in images:
        image[:6, :, 4] = nodata
    tag = 42113, "s", 0, str(nodata)
    write_rasters(tmp_path, images, photometric="minisblack", planarconfig="contig", extratags=[tag])
    assert look(tmp_path).bands.ranges[4] == [100, 3000]


STYLES = {
    "black on a clear layer": lambda mask: np.dstack([NOTHING] * 3 + [mask]),
    "a fitted palette": lambda mask: Image.fromarray(mask).convert("RGB").quantize(),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", ["ground", "crater"])
def test_class_folders_of_any_style_and_name(style, name, tmp_path):
    for number in range(3):
        save(tmp_path / f"images/{number}.png", noise(number))
        for place, label in enumerate([name, "sky"]):
            save(tmp_path / f"masks/{label}/{number}.png", STYLES[style](bar(place)))
    np.testing.assert_equal(labels_of(look(tmp_path)), [bar(0, 1) + bar(1, 2)] * 3)


@pytest.mark.parametrize("style", STYLES)
def test_object_files_of_any_style_whether_an_image_has_one_or_several(style, tmp_path):
    for number, count in enumerate([2, 1, 1]):
        save(tmp_path / f"images/s{number}.png", noise(number))
        for place in range(count):
            save(tmp_path / f"masks/s{number}_mask_{place}.png", STYLES[style](bar(place)))
    np.testing.assert_equal(labels_of(look(tmp_path)), [bar(0, 1) + bar(1, 1), bar(0, 1), bar(0, 1)])


def test_a_class_that_is_painted_faintly_beside_opaque_ones_stays(tmp_path):
    write_pairs(tmp_path, [np.dstack([bar(0), bar(1), bar(2), bar(0) + bar(1) + bar(2, 127)])] * 3)
    assert same_classes(labels_of(look(tmp_path)), [bar(0, 1) + bar(1, 2) + bar(2, 3)] * 3)


def test_a_thin_class_that_is_named_is_no_blend(tmp_path):
    mask = NOTHING.copy()
    mask[10:30, 10:30], mask[11:29, 11:29] = 128, 255
    write_pairs(tmp_path, [mask] * 3)
    (tmp_path / "classes.txt").write_text("0 background\n128 border\n255 cell\n")
    assert same_classes(labels_of(look(tmp_path, class_names=tmp_path / "classes.txt")), [mask] * 3)


def test_cityscapes_frames_may_have_the_same_names_in_each_split(tmp_path):
    for seed, (split, number) in enumerate([("Train", 0), ("Train", 1), ("Validation", 0)]):
        save(tmp_path / f"imgsFine/leftImg8bit/{split}/frame_{number}_leftImg8bit.png", noise(seed))
        save(tmp_path / f"gtFine/{split}/frame_{number}_gtFine_labelIds.png", bar(seed, 1))
    (tmp_path / "label_colors.txt").write_text("0 0 0 background\n255 0 0 car\n")
    pairs = survey(tmp_path, [], Choices()).pairs
    assert sorted(pair.split for pair in pairs) == ["train", "train", "val"]
    assert all(pair.image.parent.name == pair.mask.parent.name for pair in pairs)


@pytest.mark.parametrize("name", ["training_data.json", "my_test_project.json"])
def test_one_file_for_all_splits_leaves_them_to_the_folders(name, tmp_path):
    splits = ["test", "train", "train", "val"]
    for number, split in enumerate(splits):
        save(tmp_path / f"{split}/{number}.png", noise(number))
    write_json(tmp_path / name, coco([f"{number}.png" for number in range(4)], list(map(triangle, range(4)))))
    assert sorted(pair.split for pair in survey(tmp_path, [], Choices()).pairs) == splits


def test_a_coco_file_without_annotations_and_an_empty_outline_label_nothing(tmp_path):
    for number, split in enumerate(["train", "train", "test"]):
        save(tmp_path / f"{split}/{number}.png", noise(number))
    box = {**triangle(1), "segmentation": [[]], "bbox": [0, 0, 30, 30]}
    write_json(tmp_path / "instances_train.json", coco(["0.png", "1.png"], [triangle(0), box]))
    write_json(tmp_path / "instances_test.json", coco(["2.png"], []))
    first, second = labels_of(survey(tmp_path, [], Choices()))
    assert first.max() == 1 and (second == 255).sum() == 900


def test_cvats_video_must_have_the_size_that_it_declares(tmp_path):
    save(tmp_path / "images/frame_000000.png", noise(0))
    (tmp_path / "annotations.xml").write_text(
        "<annotations><meta><task><original_size><width>24</width><height>24</height></original_size></task></meta>"
        '<track label="a"><polygon frame="0" points="0,0;24,0;24,12"/></track></annotations>'
    )
    with pytest.raises(DataError, match="for an image of 24×24"):
        survey(tmp_path, [], Choices())


def test_bg_is_the_background(tmp_path):
    for number in range(3):
        save(tmp_path / f"{number}.png", noise(number))
        shapes = [
            {"label": label, "points": [[0, 9 * place], [20, 9 * place + 8]], "shape_type": "rectangle"}
            for place, label in enumerate(["bg", "cat"])
        ]
        write_json(tmp_path / f"{number}.json", {"shapes": shapes})
    assert table_of(survey(tmp_path, [], Choices()))[0] == [["_background_", "bg"], ["cat"]]
