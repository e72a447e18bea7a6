"""Which side each image goes to."""

import re
import shutil
from itertools import product

import cv2
import numpy as np
import pytest
from scipy.sparse import csr_array

from recaffe.data.sources.loading import open_source
from recaffe.data.sources.naming import name_hash
from recaffe.data.sources.splits.ledger import Ledger
from recaffe.data.sources.splits.rules import group_names
from recaffe.data.sources.splits.sides import with_every_class
from recaffe.data.store.audit import Audit
from recaffe.errors import ConfigError, DataError, FormatError, RecaffeError
from tests.data.drawing import image_of, label_of, look, save, sides_of

LABEL = label_of(0, 2)


def add(root, names, label=LABEL):
    for name in names:
        save(root / f"images/{name}.png", image_of(0 * label, int(name_hash(name) * 2**32)))
        save(root / f"masks/{name}.png", label)


def add_clip(root, clip, frames, name):
    """A camera that drifts over a scene."""
    random = np.random.default_rng(clip)
    scene = sum(cv2.resize(random.normal(size=(4 * n, 16 * n, 3)), (512, 128), interpolation=2) / 2 for n in (1, 3, 9))
    for frame in frames:
        view = (
            128 + 40 * scene[10:58, 2 * frame : 2 * frame + 72] + np.random.default_rng(frame).normal(size=(48, 72, 3))
        )
        save(root / f"images/{name(clip, frame)}.png", view.clip(0, 255).astype(np.uint8))
        save(root / f"masks/{name(clip, frame)}.png", LABEL)


def remembered(found, root):
    ledger = Ledger(root / "splits.json", found.config.val_fraction)
    sides = sides_of(found, ledger)
    ledger.save()
    return sides


def report(found):
    return Audit(open_source(found.config)).report()


def test_an_image_that_stands_alone_goes_by_the_hash_of_its_name(tmp_path):
    add(tmp_path, names := [f"p{n}" for n in range(40)])
    assert sides_of(look(tmp_path)) == {name: "val" if name_hash(name) < 0.2 else "train" for name in names}


def test_clips_stay_whole_whatever_their_frames_are_called(tmp_path):
    names = np.random.default_rng(0).integers(2**32, size=(10, 10))
    for clip in range(10):
        add_clip(tmp_path, clip, range(10), lambda clip, frame: f"{names[clip, frame]:x}")
    sides = sides_of(found := look(tmp_path))
    by_clip = [{sides[f"{name:x}"] for name in row} for row in names]
    assert sorted(map(tuple, by_clip)) == [("train",)] * 8 + [("val",)] * 2
    assert "Groups: 10, with 100 of the images" in report(found)


def test_one_clip_holds_out_a_run_of_frames_and_later_frames_follow_their_neighbours(tmp_path):
    add_clip(tmp_path, 0, range(30), lambda _, frame: f"f{frame}")
    found = look(tmp_path)
    assert "contiguous blocks" in report(found) and "Warning" not in report(found)
    expected = {f"f{frame}": "val" if frame < 6 else "train" for frame in range(60)}
    assert remembered(found, tmp_path).items() < expected.items()
    add_clip(tmp_path, 0, range(30, 60), lambda _, frame: f"f{frame}")
    assert remembered(found, tmp_path) == expected


@pytest.mark.parametrize("seed", range(6))
def test_neither_side_is_empty_and_nothing_that_follows_moves_an_image(tmp_path, seed):
    random = np.random.default_rng(seed)
    add(tmp_path, [f"{seed}a", f"{seed}b"])
    sides = remembered(found := look(tmp_path), tmp_path)
    assert sorted(sides.values()) == ["train", "val"]
    for step in range(4):
        add(tmp_path, [f"{seed}-{step}-{n}" for n in range(random.integers(4))])
        add_clip(tmp_path, random.integers(3), random.integers(20, size=4), lambda clip, frame: f"c{clip}x{frame}")
        before, sides = sides, remembered(found, tmp_path)
        assert before.items() <= sides.items()


def test_a_renamed_image_keeps_its_side_and_a_damaged_ledger_is_refused(tmp_path):
    add(tmp_path, [f"p{n}" for n in range(12)])
    before = remembered(found := look(tmp_path), tmp_path)
    for path in list(tmp_path.glob("*/p*.png")):
        path.rename(path.with_name(f"new_{path.name}"))
    assert remembered(found, tmp_path) == {f"new_{name}": side for name, side in before.items()}
    (tmp_path / "splits.json").write_text('{"format": 1, "val_fraction 0.2": {"a": "tarin a"}}')
    with pytest.raises(FormatError, match="delete it to split afresh"):
        remembered(found, tmp_path)


@pytest.mark.parametrize("prefix", "abcd")
def test_a_class_that_two_images_hold_is_on_both_sides(tmp_path, prefix):
    add(tmp_path, [f"{prefix}{n}" for n in range(12)])
    add(tmp_path, rare := [f"{prefix}x", f"{prefix}y"], label_of(0, 3))
    assert sorted(map(sides_of(look(tmp_path)).get, rare)) == ["train", "val"]


@pytest.mark.parametrize("seed", range(40))
def test_as_many_classes_reach_both_sides_as_any_split_allows(seed):
    random = np.random.default_rng(seed)
    holds = np.vstack([random.random((6, 8)) < 0.3, np.ones(8)]).astype(int)
    sides, sizes, is_free = (random.random(8) < 0.2).astype(int), random.integers(1, 5, 8), random.random(8) < 0.9

    def cost(chosen):
        in_val = holds @ chosen
        return int(((in_val == 0) | (in_val == holds.sum(1)))[holds.sum(1) > 1].sum()), sizes[chosen != sides].sum()

    allowed = (np.array(each) for each in product((0, 1), repeat=8) if (each == sides)[~is_free].all())
    assert cost(with_every_class(sides, is_free, sizes, csr_array(holds)))[0] == min(map(cost, allowed))[0]


@pytest.mark.parametrize("rule", [r"^(p\d+)-", "people.csv:patient"])
def test_the_users_groups_stay_whole(tmp_path, rule):
    add(tmp_path, names := [f"p{patient}-{view}" for patient in range(10) for view in "abc"])
    (tmp_path / "people.csv").write_text("patient;file\n" + "".join(f"{name[:2]};{name}.png\n" for name in names))
    sides = sides_of(look(tmp_path, group=rule))
    assert len({(name[:2], side) for name, side in sides.items()}) == 10
    assert list(sides.values()).count("val") == 6
    add(tmp_path, ["stranger"])
    with pytest.raises(DataError, match=r"stranger (does not match|has no patient)"):
        look(tmp_path, group=rule)


def test_a_group_may_be_a_column_of_the_list_of_pairs(tmp_path):
    add(tmp_path, names := [f"p{n}" for n in range(10)])
    rows = "".join(f"images/{name}.png,masks/{name}.png,{n // 2}\n" for n, name in enumerate(names))
    (tmp_path / "pairs.csv").write_text("image,mask,site\n" + rows)
    found = look(tmp_path, "pairs.csv", "pairs.csv", group="site")
    first, second = (int(name[-1]) for name, side in sides_of(found).items() if side == "val")
    assert first // 2 == second // 2
    with pytest.raises(ConfigError, match="Mend the pattern"):
        look(tmp_path, group="(")


def test_copies_of_held_out_images_are_not_trained_on(tmp_path):
    add(tmp_path, ["train/a", "train/b", "train/c", "val/d", "test/e"])
    shutil.copy(tmp_path / "images/val/d.png", tmp_path / "images/train/a.png")
    shutil.copy(tmp_path / "images/test/e.png", tmp_path / "images/train/b.png")
    assert sides_of(found := look(tmp_path)) == {"train/c": "train", "val/d": "val", "test/e": "test"}
    assert re.search(r"in val: train/a\n.*in test: train/b", report(found))


def test_a_users_split_through_a_clip_is_kept_and_reported(tmp_path):
    add_clip(tmp_path, 0, range(6), lambda _, frame: f"{'val' if frame % 2 else 'train'}/{frame}")
    assert list(sides_of(found := look(tmp_path)).values()).count("val") == 3
    assert "belong together are in two splits" in report(found)


@pytest.mark.parametrize("way", ["folder", "list"])
def test_a_split_that_the_user_makes_later_is_respected(tmp_path, way):
    add(tmp_path, names := [f"p{n}" for n in range(20)])
    remembered(found := look(tmp_path), tmp_path)
    if way == "list":
        (tmp_path / "val.txt").write_text("p7\n")
    else:
        for folder, name in product(("images", "masks"), names):
            (target := tmp_path / folder / ("val" if name == "p7" else "train")).mkdir(exist_ok=True)
            (tmp_path / folder / f"{name}.png").rename(target / f"{name}.png")
    sides = remembered(found, tmp_path)
    assert len(sides) == 20 and [name[-2:] for name, side in sides.items() if side == "val"] == ["p7"]


def test_val_is_filled_again_when_its_images_are_removed(tmp_path):
    add(tmp_path, [f"p{n}" for n in range(6)])
    for name, side in remembered(found := look(tmp_path), tmp_path).items():
        for path in tmp_path.glob(f"*/{name}.png") if side == "val" else ():
            path.unlink()
    assert list(remembered(found, tmp_path).values()).count("val") == 1


@pytest.mark.parametrize("pattern", [r"^(p\d+)-", "^([^-]+)", r"^\w+"])
def test_a_pattern_finds_the_same_groups_below_the_folders_of_a_split(tmp_path, pattern):
    add(tmp_path, ["train/img/p1-a", "train/img/p2-a", "p2-b", "val/p1-b", "val/p3-a"])
    found = look(tmp_path, group=pattern)
    assert group_names(found.pairs, found.config) == ["p2", "p1", "p2", "p1", "p3"]
    assert 'train/img/p1-a (train) and val/p1-b (val): "p1"' in report(found)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("0", 'all images in the one group "0"'),
        ("people.csv:site", 'all images in the one group "Ulm"'),
        ("people.csv", 'no column. Give one, as in "people.csv:patient"'),
        ("people.csv:patient", 'looked for in the column "file"'),
    ],
)
def test_a_rule_that_gives_no_groups_is_refused_with_the_cause(tmp_path, rule, message):
    add(tmp_path, ["01", "02", "03"])
    last = "3" if rule.endswith("patient") else "03"
    (tmp_path / "people.csv").write_text(f"file,patient,site\n01,a,Ulm\n02,b,Ulm\n{last},c,Ulm")
    with pytest.raises(RecaffeError, match=message):
        look(tmp_path, group=rule)
