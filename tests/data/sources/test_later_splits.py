"""A split that the user makes after `init` never goes unnoticed."""

import shutil
from dataclasses import replace

import pytest
import yaml

from recaffe.data.sources.layouts import find_pairs, source_files
from recaffe.data.sources.loading import open_source
from recaffe.errors import AbsentError, DataError
from tests.data.drawing import image_of, label_of, look, save, write_json

NAMES = [f"p{number}" for number in range(6)]


def add(root, names, images="images", masks="masks"):
    for name in names:
        save(root / images / f"{name}.png", image_of(label_of(0), int(name[1:])))
        save(root / masks / f"{name}.png", label_of(0))


def offers(config):
    """The configs that the refusal gives: one that uses the split, and one that leaves it out."""
    with pytest.raises(DataError, match="To use that split") as refusal:
        source_files(config)
    assert not isinstance(refusal.value, AbsentError)
    lines = yaml.safe_load("\n".join(line for line in str(refusal.value).splitlines() if line.startswith("  ")))
    unused = lines.pop("unused_splits")
    return replace(config, **lines), replace(config, unused_splits=unused)


def splits(config):
    return {pair.image.stem: pair.split for pair in find_pairs(config)}


@pytest.mark.parametrize("moved", [["val"], ["test"], ["train", "val"]])
@pytest.mark.parametrize(
    ("folders", "pattern"),
    [
        (("images", "masks"), "{split}/{folder}"),
        (("images", "masks"), "{split}_{folder}"),
        (("images", "masks"), "output/{split}/{folder}"),
        (("scans", "outlines"), "{split}/{folder}"),
    ],
)
def test_folders_beside_the_configs_own_are_refused_with_lines_that_use_them(tmp_path, moved, folders, pattern):
    add(tmp_path, NAMES, *folders)
    config = look(tmp_path, *folders).config
    expected = {name: moved[-1] if name in NAMES[:2] else "train" for name in NAMES}
    for name, split in expected.items():
        for folder in folders if split in moved else ():
            (target := tmp_path / pattern.format(split=split, folder=folder)).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / f"{name}.png").rename(target / f"{name}.png")
    using, leaving = offers(config)
    assert splits(using) == expected
    if "train" not in moved:
        assert list(splits(leaving)) == NAMES[2:]


def test_an_annotation_file_that_was_cut_in_two_is_noticed(tmp_path):
    def annotate(file, names):
        region = {"shape_attributes": {"name": "point", "cx": 9, "cy": 9}, "region_attributes": {}}
        write_json(tmp_path / file, {name: {"filename": f"{name}.png", "regions": [region]} for name in names})

    add(tmp_path, NAMES)
    annotate("all.json", NAMES)
    config = look(tmp_path, masks="all.json").config
    (tmp_path / "all.json").unlink()
    annotate("val.json", NAMES[:2])
    annotate("train.json", NAMES[2:])
    assert list(splits(offers(config)[0]).values()) == ["val"] * 2 + ["train"] * 4


def test_a_split_that_init_was_not_given_is_named_and_stays_out(tmp_path):
    add(tmp_path, NAMES, "images/train", "masks/train")
    add(tmp_path, ["p9"], "images/val", "masks/val")
    found = look(tmp_path, "images/train", "masks/train")
    assert "not read: images/val, masks/val" in found.report
    assert list(splits(found.config)) == NAMES


def test_images_to_predict_and_a_clone_without_data_are_no_split(tmp_path):
    add(tmp_path, NAMES)
    config = look(tmp_path).config
    save(tmp_path / "test/new.png", image_of(label_of(0)))
    assert list(splits(config)) == NAMES
    for folder in "images", "masks":
        shutil.rmtree(tmp_path / folder)
    write_json(tmp_path / "val/images.dvc", {})
    with pytest.raises(AbsentError):
        source_files(config)


@pytest.mark.parametrize("is_listed_at_init", [True, False])
def test_images_that_no_list_names_bring_a_new_audit_that_names_them(tmp_path, is_listed_at_init):
    add(tmp_path, NAMES)
    config = look(tmp_path).config
    (tmp_path / "train.txt").write_text("\n".join(NAMES[1:]))
    (tmp_path / "val.txt").write_text(NAMES[0])
    config = look(tmp_path).config if is_listed_at_init else config
    before = source_files(config)
    add(tmp_path, ["p7", "p8"])
    assert source_files(config).keys() != before.keys()
    assert "2 of 8 images are left out, as no split list names them: p7, p8." in open_source(config).notes[-1]
