"""The pages of stacks, and the blocks of scenes."""

import re

import numpy as np
import pytest
import tifffile

from recaffe.data.sources import pieces
from recaffe.data.sources.splits.ledger import Ledger
from recaffe.errors import DataError
from tests.data.drawing import COLOURS, converted, label_of, labels_of, look, same_classes, save, sides_of, stored

STACKS = np.random.default_rng(0).integers(256, size=(5, 4, 2, 48, 72), dtype=np.uint8)
LABELS = np.array([label_of(seed) for seed in range(20)]).reshape(5, 4, 48, 72)


def write_stacks(root, images, masks, **options):
    for folder in "images", "masks":
        (root / folder).mkdir()
    for number, (image, mask) in enumerate(zip(images, masks, strict=True)):
        tifffile.imwrite(root / f"images/{number}.tif", image, **({"photometric": "minisblack"} | options))
        tifffile.imwrite(root / f"masks/{number}.tif", mask, photometric="minisblack")


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_pages_are_images_and_channels_are_bands(tmp_path, kind):
    write_stacks(tmp_path, STACKS, LABELS, **{kind: True}, metadata={"axes": "ZCYX"})
    dataset = converted(look(tmp_path), tmp_path / "out")
    images, labels = zip(*stored(dataset).values(), strict=True)
    np.testing.assert_array_equal(images, STACKS.reshape(20, 2, 48, 72).transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(labels, LABELS.reshape(20, 48, 72))
    assert len({name[0] for name in dataset.splits["val"].names}) == 1 and len(dataset.splits["val"]) == 4


def test_pages_that_share_one_mask_are_bands(tmp_path):
    write_stacks(tmp_path, STACKS[:, :, 0], LABELS[:, 0])
    images = [image for image, _ in stored(converted(look(tmp_path), tmp_path / "out")).values()]
    np.testing.assert_array_equal(images, STACKS[:, [2, 1, 0, 3], 0].transpose(0, 2, 3, 1))


def test_a_stack_needs_a_mask_for_each_page(tmp_path):
    write_stacks(tmp_path, STACKS[:, :, 0], LABELS[:, :3])
    with pytest.raises(DataError, match=r"0\.tif has 4 pages, but its mask .* has 3"):
        look(tmp_path)


def scene(seed):
    random = np.random.default_rng(seed)
    label = random.integers(3, size=(20, 25), dtype=np.uint8).repeat(20, 0).repeat(20, 1)
    return random.integers(256, size=(400, 500, 3), dtype=np.uint8), label


def write_scene(root, name, seed, image_suffix=".tif", mask_suffix=".tif"):
    image, label = scene(seed)
    save(root / f"images/{name}{image_suffix}", image)
    save(root / f"masks/{name}{mask_suffix}", label)


@pytest.mark.parametrize("suffixes", [(".tif", ".tif"), (".png", ".png"), (".tif", ".png"), (".png", ".tif")])
def test_one_scene_is_enough_and_its_blocks_cover_it_once(tmp_path, suffixes):
    write_scene(tmp_path, "a", 0, *suffixes)
    dataset = converted(look(tmp_path), tmp_path / "out")
    whole = np.zeros((400, 500, 4), int)
    for name, (image, label) in stored(dataset).items():
        top, left = map(int, re.findall(r"\d+", name))
        whole[top : top + len(label), left : left + label.shape[1]] += np.dstack([image[..., ::-1], label])
    np.testing.assert_array_equal(whole, np.dstack(scene(0)))
    assert {name.split("_")[1] for name in dataset.splits["val"].names} == {"y0"}
    assert "contiguous blocks" in (tmp_path / "out/audit.txt").read_text()


@pytest.mark.parametrize("empty_corner", [0, 150])
def test_a_second_scene_moves_no_block_of_the_first(tmp_path, empty_corner):
    write_scene(tmp_path, "a", 0)
    label = scene(0)[1]
    label[:empty_corner, :empty_corner] = 255
    save(tmp_path / "masks/a.tif", label)
    found, ledger = look(tmp_path), Ledger(tmp_path / "splits.json")
    before = sides_of(found, ledger)
    ledger.save()
    write_scene(tmp_path, "b", 1)
    assert before.items() < sides_of(found, Ledger(tmp_path / "splits.json")).items()


def test_large_scenes_are_cut_and_their_empty_blocks_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "SCENE_VALUES", 10**5)
    monkeypatch.setattr(pieces, "BLOCK_SIDE", 100)
    for seed, name in enumerate("abc"):
        write_scene(tmp_path, name, seed)
    label = scene(0)[1]
    label[:100] = 255
    save(tmp_path / "masks/a.tif", label)
    sides = sides_of(look(tmp_path))
    assert len(sides) == 3 * 24 - 6 and "a_y0_x0" not in sides
    assert len({(name[0], side) for name, side in sides.items()}) == 3


def write_planar(root, masks):
    """As tifffile saves an array of 3 or 4 planes by default."""
    write_stacks(root, STACKS[:, 0, 0], LABELS[:, 0])
    for number, planes in enumerate(masks):
        tifffile.imwrite(root / f"masks/{number}.tif", planes, photometric="rgb", planarconfig="separate")


@pytest.mark.parametrize("masks", [LABELS, LABELS[:, :3], (LABELS > 0) * np.uint8(255)])
def test_slices_of_labels_that_were_saved_as_colours_are_refused(tmp_path, masks):
    write_planar(tmp_path, masks)
    with pytest.raises(DataError, match=r"0\.tif holds [34] planes of labels.*minisblack"):
        look(tmp_path)


@pytest.mark.parametrize("colours", [COLOURS, np.eye(3, dtype=np.uint8), np.insert(COLOURS, 3, [0, 255, 255, 0], 1)])
def test_colours_and_a_plane_for_each_class_are_read_from_planes(tmp_path, colours):
    write_planar(tmp_path, colours[LABELS[:, 0]].transpose(0, 3, 1, 2))
    assert same_classes(labels_of(look(tmp_path)), LABELS[:, 0])
