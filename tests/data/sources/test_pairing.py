"""Which mask belongs to which image, and which split they go to."""

import base64
import zlib

import numpy as np
import pytest

from recaffe.data.sources.layouts import find_pairs, source_files
from recaffe.data.sources.survey import Choices, survey
from recaffe.errors import DataError, FormatError
from tests.data.drawing import image_of, label_of, labels_of, look, save, sides_of, write_json

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

LABEL = label_of(0)[:24, :48]


def write(root, images, masks):
    for name in images:
        save(root / name, image_of(LABEL, zlib.crc32(name.encode())))
    for name in masks:
        save(root / name, LABEL, format="PNG")


def paired(found, root):
    return {
        pair.image.relative_to(root).as_posix(): pair.mask.relative_to(root).as_posix()
        for pair in find_pairs(found.config)
    }


LAYOUTS = {
    "case and extension": ("i", "m", {"i/A b.JPG": "m/a B.PNG", "i/é.tif": "m/e\u0301.png", "i/c.jpg": "m/c.jpg.png"}),
    "repeated names": ("i", "m", {"i/x/1.jpg": "m/x/1.png", "i/y/1.jpg": "m/y/1.png", "i/1.jpg": "m/1.png"}),
    "nested and flat": ("i", "m", {"i/x/1.jpg": "m/1.png", "i/y/2.jpg": "m/2.png"}),
    "suffixes": ("i", "m", {"i/1.jpg": "m/1_mask.png", "i/1_2.jpg": "m/1_2-GT.png", "i/12.jpg": "m/mask_12.png"}),
    "role prefixes": ("i", "m", {"i/image1.jpg": "m/label1.png", "i/image2.jpg": "m/label2.png"}),
    "other suffixes": ("i", "m", {"i/a_sat.jpg": "m/a_L.png", "i/b_sat.jpg": "m/b_L.png"}),
    "numbers": ("i", "m", {"i/scan-7.jpg": "m/m007.png", "i/scan-21.jpg": "m/m021.png"}),
    "one folder": (".", ".", {"a.png": "a_mask.png", "b.png": "b_mask.png"}),
    "one folder, by extension": (".", ".", {"a.jpg": "a.png", "b.jpg": "b.png"}),
    "masks inside images": (".", "m", {"a.png": "m/a.png", "b.png": "m/b.png"}),
    "images inside masks": ("i", ".", {"i/a.png": "a.png", "i/b.png": "b.png"}),
    "tiles": (".", ".", {f"Tile {n}/images/image_1.jpg": f"Tile {n}/masks/image_1.png" for n in (1, 2)}),
    "a folder each": (".", ".", {f"case{n}/image.png": f"case{n}/mask.png" for n in (1, 2)}),
    "glued words": (".", ".", {f"{split}/1.png": f"{split}annot/1.png" for split in ("train", "val")}),
    "pictures of masks": (".", ".", {f"images/face_mask_{n}.png": f"labels/face_mask_{n}.png" for n in (1, 2)}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_images_find_their_masks(tmp_path, layout):
    images, masks, expected = LAYOUTS[layout]
    write(tmp_path, expected, expected.values())
    for folder in (images, masks):
        for stray in (".DS_Store", "._a.png", "Thumbs.db", "notes.txt", "__MACOSX/a.png"):
            (tmp_path / folder / stray).parent.mkdir(exist_ok=True)
            (tmp_path / folder / stray).write_bytes(b"stray")
    assert paired(look(tmp_path, images, masks), tmp_path) == expected


def test_unpaired_files_are_named_and_never_paired_with_each_other(tmp_path):
    write(tmp_path, ["images/a/1.png", "images/a/2.png", "images/b/2.png", "images/cat_3.png"], [])
    write(tmp_path, [], ["masks/a/1.png", "masks/a/2.png", "masks/c/2.png", "masks/dog_3.png"])
    with pytest.raises(DataError, match=r"(?s)b/2\.png has no mask.*cat_3.*c/2\.png has no image.*--skip-unpaired"):
        look(tmp_path)
    assert sorted(sides_of(look(tmp_path, skip_unpaired=True))) == ["a/1", "a/2"]


def test_several_masks_for_an_image_ask_for_a_suffix(tmp_path):
    kinds = ("color", "instanceIds", "labelIds")
    write(tmp_path, [f"images/a_{n}.png" for n in (1, 2)], [])
    write(tmp_path, [], [f"masks/a_{n}_drawn_{kind}.png" for n in (1, 2) for kind in kinds])
    with pytest.raises(DataError, match="--mask-suffix"):
        look(tmp_path)
    found = paired(look(tmp_path, mask_suffix="_labelIds"), tmp_path)
    assert found["images/a_1.png"] == "masks/a_1_drawn_labelIds.png"


def test_ready_made_splits_are_kept(tmp_path):
    expected = {"Training/1": "train", "valid/1": "val", "test_set/x/1": "test", "test tubes/1": "train"}
    write(tmp_path, [f"images/{name}.jpg" for name in expected], [f"masks/{name}.png" for name in expected])
    assert sides_of(look(tmp_path)) == expected


def test_val_comes_from_train_and_test_images_need_no_masks(tmp_path):
    write(
        tmp_path,
        ["images/train/1.jpg", "images/train/2.jpg", "images/test/3.jpg"],
        ["masks/train/1.png", "masks/train/2.png"],
    )
    assert sorted(sides_of(look(tmp_path)).values()) == ["train", "val"]


def test_images_without_a_mask_may_be_background(tmp_path):
    write(tmp_path, [f"images/{n}.png" for n in "abc"], [f"masks/{n}.png" for n in "ab"])
    with pytest.raises(DataError, match=r"(?s)c\.png has no mask.*--unpaired-as-background"):
        look(tmp_path)
    np.testing.assert_array_equal(labels_of(look(tmp_path, unpaired_as_background=True)), [LABEL, LABEL, 0 * LABEL])
    write(tmp_path, [], ["masks/misspelt.png"])
    with pytest.raises(DataError, match="while a mask lacks its image"):
        look(tmp_path, unpaired_as_background=True)


def test_skipping_never_drops_one_of_an_images_masks(tmp_path):
    write(tmp_path, [f"images/{n}.png" for n in "ab"], ["masks/a.png", "masks/b.png", "masks/b_left.png"])
    with pytest.raises(DataError, match=r"(?s)b\.png has two masks.*object_files"):
        look(tmp_path, skip_unpaired=True)


def test_skipping_never_chooses_between_two_folders_of_masks(tmp_path):
    write(tmp_path, [f"images/{n}_training.png" for n in (1, 2)], [f"mask/{n}_training_mask.png" for n in (1, 2)])
    write(tmp_path, [], [f"1st_manual/{n}_manual1.png" for n in (1, 2)])
    with pytest.raises(DataError, match=r"mask and .*1st_manual hold masks.*--masks"):
        look(tmp_path, ".", ".", skip_unpaired=True)


def test_skipping_never_pairs_numbers_that_agree_by_chance(tmp_path):
    write(tmp_path, [f"images/DSC{n}.png" for n in range(3, 9)], [f"masks/export{n}.png" for n in range(6)])
    with pytest.raises(DataError, match="No image in"):
        look(tmp_path, skip_unpaired=True)


def test_one_image_is_too_few_to_train_on(tmp_path):
    write(tmp_path, ["images/a.png"], ["masks/a.png"])
    with pytest.raises(DataError, match="too few"):
        look(tmp_path)


def test_a_lone_image_takes_a_mask_of_another_name_only_if_both_are_named(tmp_path):
    write(tmp_path, ["images/cat.png"], ["masks/dog.png"])
    with pytest.raises(DataError, match="has no mask"):
        look(tmp_path)
    assert len(survey(tmp_path / "images/cat.png", [tmp_path / "masks/dog.png"], for_training=False).pairs) == 1


def test_lists_of_ids_give_the_split(tmp_path):
    write(tmp_path, [f"images/{n}.jpg" for n in "abc"], [f"masks/{n}.png" for n in "abc"])
    lists = tmp_path / "ImageSets" / "Segmentation"
    lists.mkdir(parents=True)
    (lists / "train.txt").write_bytes(b"\xef\xbb\xbfA\r\n\r\nc.jpg \r\n")
    (lists / "val.txt").write_text("b")
    found = look(tmp_path)
    assert sides_of(found) == {"a": "train", "b": "val", "c": "train"}
    before = source_files(found.config)
    (lists / "train.txt").write_text("a\nb")
    (lists / "val.txt").write_text("c")
    assert source_files(found.config) != before


def test_a_slip_in_a_split_list_does_not_bring_another_split(tmp_path):
    write(tmp_path, [f"images/{n}.jpg" for n in "abc"], [f"masks/{n}.png" for n in "abc"])
    (tmp_path / "train.txt").write_text("a\ncc")
    (tmp_path / "val.txt").write_text("b")
    with pytest.raises(DataError, match=r'train\.txt:2: no image with a mask is named "cc"'):
        look(tmp_path)
    assert sides_of(look(tmp_path, skip_unpaired=True)) == {"a": "train", "b": "val"}


def test_a_run_length_code_must_cover_its_image(tmp_path):
    pytest.importorskip("pycocotools")
    write(tmp_path, ["a.jpg"], [])
    code = {"size": [24, 48], "counts": [5, 5]}
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "cup"}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": code}],
    }
    with pytest.raises(DataError, match="does not add up"):
        survey(tmp_path, [write_json(tmp_path / "all.json", content)], for_training=False)


@pytest.mark.parametrize(
    "text",
    [
        "i/a b.jpg m/1.png\ni/c,d.jpg m/2.png\n",
        "\ufeffi\\a b.jpg\tm\\1.png \r\n\r\n/home/them/i/c,d.jpg\t/home/them/m/2.png",
        'id,image,mask\n1,i/a b.jpg,m/1.png\n2,"i/c,d.jpg",m/2.png\n,,\n',
        "image;mask\ni/a b.jpg;m/1.png\ni/c,d.jpg;m/2.png\n",
    ],
)
def test_lists_of_pairs_are_read_as_people_save_them(tmp_path, text):
    expected = {"i/a b.jpg": "m/1.png", "i/c,d.jpg": "m/2.png"}
    write(tmp_path, expected, expected.values())
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    assert paired(survey(tmp_path / "pairs.txt", []), tmp_path) == expected


def test_a_row_without_a_split_among_rows_with_one_is_an_error(tmp_path):
    write(tmp_path, ["a.jpg", "b.jpg"], ["a.png", "b.png"])
    (tmp_path / "pairs.csv").write_text("a.jpg,a.png,Train\nb.jpg,b.png,vla")
    with pytest.raises(DataError, match=r"pairs\.csv:2: other lines say"):
        survey(tmp_path / "pairs.csv", [])


def test_names_from_a_list_never_lead_out_of_a_folder(tmp_path):
    write(tmp_path, ["a.jpg", "b.jpg"], ["a.png", "b.png"])
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "train.txt").write_text("../a.jpg ../a.png")
    (tmp_path / "sub" / "val.txt").write_text(f"{tmp_path}/b.jpg {tmp_path}/b.png")
    found = survey(tmp_path / "sub", sorted((tmp_path / "sub").iterdir()), Choices())
    assert sides_of(found) == {"a": "train", "b": "val"}


def test_coco_files_beside_their_images_keep_their_splits(tmp_path):
    pytest.importorskip("pycocotools")
    small, large = [[4, 4, 8, 4, 8, 8, 4, 8]], [[0, 0, 20, 0, 20, 20, 0, 20]]
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": 24, "width": 48}],
        "categories": [{"id": 5, "name": "cup"}, {"id": 9, "name": "table"}],
        "annotations": [
            {"image_id": 1, "category_id": 5, "segmentation": small},
            {"image_id": 1, "category_id": 9, "segmentation": large},
            {"image_id": 1, "category_id": 5, "segmentation": [], "bbox": [30, 0, 3, 2]},
        ],
    }
    for split in ("train", "valid"):
        write(tmp_path, [f"{split}/a.jpg"], [])
        write_json(tmp_path / split / "_annotations.coco.json", content)
    found = survey(tmp_path, [])
    assert sides_of(found) == {"train/a": "train", "valid/a": "val"}
    values, counts = np.unique(labels_of(found)[0], return_counts=True)
    assert dict(zip(values.tolist(), counts.tolist(), strict=True)) == {0: 24 * 48 - 406, 1: 16, 2: 384, 255: 6}


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def test_labelme_draws_every_shape_on_embedded_images(tmp_path):
    image = encoded(save(tmp_path / "source.png", np.zeros((100, 100, 3), np.uint8)))
    patch = encoded(save(tmp_path / "patch.png", np.eye(4, dtype=np.uint8)))
    shapes = {
        "circle": ([[20, 20], [26, 28]], np.pi * 10.5**2),
        "line": ([[50, 10], [79, 10]], 300),
        "linestrip": ([[50, 30], [60, 30], [69, 30]], 200),
        "mask": ([[90, 90], [93, 93]], 4),
        "point": ([[10, 60]], np.pi * 5.5**2),
        "polygon": ([[30, 60], [49, 60], [30, 79]], 210),
        "rectangle": ([[79, 69], [60, 60]], 200),
    }
    drawn = [
        {"label": kind, "shape_type": kind, "points": points, "mask": patch} for kind, (points, _) in shapes.items()
    ]
    for name in "ab":
        write_json(tmp_path / "data" / f"{name}.json", {"shapes": drawn, "imagePath": "gone.png", "imageData": image})
    counts = np.bincount(labels_of(survey(tmp_path / "data", []))[0].ravel())
    np.testing.assert_allclose(counts[1:], [area for _, area in shapes.values()], rtol=0.03)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"shapes": [{"label": "a", "poi', "not whole JSON"),
        ('{"shapes": [{"label": "a"}]}', "'points' is missing"),
        ('{"shapes": [{"label": "a", "points": [[1, 1]], "shape_type": "blob"}]}', "'blob' is unknown"),
        ('{"shapes": [{"label": "a", "points": [[1, NaN], [2, 2], [1, 5]]}]}', "no number"),
        ('{"shapes": [{"label": null, "points": [[1, 1], [2, 2], [1, 5]]}]}', "has no name"),
        ('{"shapes": [{"label": "a", "points": "none"}]}', "of the wrong kind"),
        ('{"shapes": [], "imageHeight": 99999, "imageWidth": 99999}', "its image is 48×24"),
        ('{"shapes": [], "imageHeight": 48, "imageWidth": 24}', "is 48×24, but its mask"),
    ],
)
def test_a_bad_annotation_is_named(tmp_path, text, message):
    write(tmp_path, ["a.jpg", "b.jpg"], [])
    write_json(tmp_path / "a.json", {"shapes": []})
    (tmp_path / "b.json").write_text(text)
    with pytest.raises((DataError, FormatError), match=message) as error:
        survey(tmp_path, [])
    assert "b.json" in str(error.value)
