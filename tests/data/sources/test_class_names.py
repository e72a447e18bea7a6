"""Where classes get their names."""

import json

import numpy as np
import pytest

from recaffe.data.sources.masks import Named
from recaffe.data.sources.survey.names import read_names
from recaffe.errors import DataError
from tests.data.drawing import converted, image_of, label_of, look, save, write_pairs

TRUTHS = [label_of(seed) for seed in range(6)]


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("a.txt", "\ufeffsky\r\n\r\nzone 2 \r\ntv/monitor, old", [("sky",), ("zone 2",), ("tv/monitor, old",)]),
        ("a.txt", "0: sky\n1 traffic light\n7\tcafé", [("sky", 0), ("traffic light", 1), ("café", 7)]),
        ("a.csv", "Pixel Value, Class\n0, sky\n1, road", [("sky", 0), ("road", 1)]),
        ("a.csv", 'name;id\n"sky, blue";"0"\n;\nroad;1', [("sky, blue", 0), ("road", 1)]),
        ("a.csv", "name,r,g,b\nsky,0,0,0\nroad, 255, 0, 16", [("sky", None, 0), ("road", None, "#ff0010")]),
        ("a.txt", "# label:color_rgb:parts:actions\nroad:255,0,16::", [("road", None, "#ff0010")]),
        ("a.csv", "Key\n\nID,Name,Notes,Colour\n1.0,road,2 lanes,#FF0010", [("road", 1, "#ff0010")]),
        ("a.csv", "0,bottle\n1,label\n2,cap", [("bottle", 0), ("label", 1), ("cap", 2)]),
        ("a.txt", "255 0 16\troad", [("road", None, "#ff0010")]),
        ("a.json", '{"0": "sky", "3": "road"}', [("sky", 0), ("road", 3)]),
        ("a.json", '{"classes": [{"title": "road", "color": "#FF0010"}]}', [("road", None, "#ff0010")]),
    ],
)
def test_class_names_are_read_as_tools_write_them(tmp_path, file, text, expected):
    (tmp_path / file).write_bytes(text.encode())
    assert read_names(tmp_path / file) == [Named(*entry) for entry in expected]


def test_class_names_stay_text_through_the_yaml(tmp_path):
    names = ["no", "${oc.env:HOME}", '<b>"x"</b>: {y}, \\${z} 樹', "???"]
    write_pairs(tmp_path, [label_of(seed, 4) for seed in range(3)])
    (tmp_path / "classes.txt").write_text("\n".join(names), encoding="utf-8")
    assert converted(look(tmp_path), tmp_path / "out").classes == names


@pytest.mark.parametrize(
    ("text", "names", "ignore"),
    [("road\ntree", ["background", "road", "tree"], []), ("sky\nroad\nvoid", ["sky", "road"], [2])],
)
def test_a_list_of_names_may_lack_the_background_or_name_the_void(tmp_path, text, names, ignore):
    write_pairs(tmp_path, TRUTHS)
    (tmp_path / "labels.txt").write_text(text)
    config = look(tmp_path).config
    assert ([entry.name for entry in config.classes], config.ignore) == (names, ignore)


@pytest.mark.parametrize(("stem", "last", "ignore"), [("0016E5_0", "bicyclist", [11]), ("frame", "class_11", [])])
def test_11_is_void_in_camvid_alone(tmp_path, stem, last, ignore):
    label = np.arange(12, dtype=np.uint8).reshape(3, 4).repeat(8, 0).repeat(8, 1)
    for number in range(2):
        save(tmp_path / f"train/{stem}{number}.png", image_of(label, number))
        save(tmp_path / f"trainannot/{stem}{number}.png", label)
    config = look(tmp_path, "train", "trainannot").config
    assert (config.classes[-1].name, config.ignore) == (last, ignore)


def names_by_value(root, text, file="key.csv", **choices):
    write_pairs(root, TRUTHS)
    (root / file).write_text(text)
    config = look(root, class_names=root / file, **choices).config
    return {entry.values[0]: entry.name for entry in config.classes}


@pytest.mark.parametrize("title", ["trainId", "code", "mask_value", "Grey level", "Nr"])
def test_a_column_of_numbers_counts_under_any_title(tmp_path, title):
    text = f"name,{title},notes\ntree,2,tall\nsky,0,blue\nroad,1,long"
    assert names_by_value(tmp_path, text) == {0: "sky", 1: "road", 2: "tree"}


def test_two_columns_of_numbers_need_a_choice(tmp_path):
    text = "name,id,trainId\nsky,0,2\nroad,1,0\ntree,2,1"
    with pytest.raises(DataError, match=r"id, trainId.*--read-as"):
        names_by_value(tmp_path, text)
    assert names_by_value(tmp_path, text, read_as="trainId") == {0: "road", 1: "tree", 2: "sky"}


@pytest.mark.parametrize("title", ["Classes of the survey\n", "Survey:", "Survey\n======", "Legend"])
def test_a_title_above_the_names_shifts_none(tmp_path, title):
    assert names_by_value(tmp_path, f"{title}\nsky\nroad\ntree", "key.txt") == {0: "sky", 1: "road", 2: "tree"}


def test_a_first_line_that_may_be_a_title_is_not_guessed(tmp_path):
    assert names_by_value(tmp_path, "Survey\nbackground\nroad\ntree", "key.txt")[1] == "road"
    with pytest.raises(DataError, match=r'"Survey" is a title, or no mask holds "tree".*with its number'):
        names_by_value(tmp_path, "Survey\nsky\nroad\ntree", "key.txt")


@pytest.mark.parametrize(
    "text",
    [
        '{"road": [1, 1, 1], "tree": [2, 2, 2], "car": [3, 3, 3]}',
        json.dumps({"classes": [{"title": name, "shape": "any", "id": 77} for name in ("road", "tree", "car")]}),
    ],
)
def test_superviselys_classes_count_from_one(tmp_path, text):
    assert names_by_value(tmp_path, text, "key.json") == {0: "background", 1: "road", 2: "tree", 3: "car"}


def test_a_value_without_a_name_is_traced_to_its_mask(tmp_path):
    write_pairs(
        tmp_path,
        [np.where(label == 2, 2 + 5 * (seed == 4), label).astype(np.uint8) for seed, label in enumerate(TRUTHS)],
    )
    assert f"Only {tmp_path}/masks/4.png holds 7" in look(tmp_path).report
    (tmp_path / "key.txt").write_text("0 sky\n1 road\n2 tree")
    with pytest.raises(DataError, match=r"no name for 7, as in .*4\.png"):
        look(tmp_path, class_names=tmp_path / "key.txt")


def test_roboflows_names_are_found_in_its_split_folders(tmp_path):
    for seed, split in enumerate(["train", "train", "valid"]):
        save(tmp_path / split / f"{seed}.jpg", image_of(TRUTHS[seed], seed))
        save(tmp_path / split / f"{seed}_mask.png", TRUTHS[seed])
        (tmp_path / split / "_classes.csv").write_text("Pixel Value, Class\n0, background\n1, glass\n2, sand")
    assert [entry.name for entry in look(tmp_path, ".", ".").config.classes] == ["background", "glass", "sand"]
