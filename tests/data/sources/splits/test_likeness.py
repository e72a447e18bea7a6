import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.cluster.hierarchy import DisjointSet

from recaffe.data.sources.shapes import draw_scene
from recaffe.data.sources.splits.likeness import CONSECUTIVE, NEAR_DUPLICATES, OVERLAPPING, links
from recaffe.data.sources.splits.looks import Look
from recaffe.data.sources.splits.names import TILES
from tests.data.drawing import image_of, label_of
from tests.data.sources.splits.scenes import clip, conveyor, fundus, landscape, noisy, tiles, volume, weave


@pytest.fixture
def random():
    return np.random.default_rng(0)


def numbered(pictures):
    return links([f"img_{number}" for number in range(len(pictures))], [Look.of(picture) for picture in pictures])


def reasons_for(families, shuffled=True):
    """Checks that the groups found are just these families, in one series of names."""
    members = [(family, picture) for family, pictures in enumerate(families) for picture in pictures]
    if shuffled:
        np.random.default_rng(1).shuffle(members)
    found = numbered([picture for _, picture in members])
    groups = DisjointSet(range(len(members)))
    for first, second, _ in found:
        assert members[first][0] == members[second][0]
        groups.merge(first, second)
    assert groups.n_subsets == len(families)
    return {link.reason for link in found}


def strangers(random, count=10):
    return [[landscape(random)] for _ in range(count)]


COPIES = {
    "same": lambda picture: picture,
    "float": lambda picture: picture.astype(np.float32),
    "jpeg": lambda picture: cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 1),
    "resized": lambda picture: cv2.resize(picture, (900, 1300)),
    "brightened": lambda picture: cv2.convertScaleAbs(picture, alpha=1.1, beta=10),
    "mirrored": lambda picture: picture[:, ::-1],
    "turned": np.rot90,
}


@pytest.mark.parametrize("change", COPIES)
def test_copies_are_near_duplicates(random, change):
    pictures = [landscape(random), draw_scene(random)[0], *fundus(random, 1)]
    families = [[picture, COPIES[change](picture)] for picture in pictures]
    assert reasons_for(families + strangers(random)) == {NEAR_DUPLICATES}


def test_two_images_are_enough(random):
    picture = landscape(random)
    assert numbered([picture, picture[::-1]]) == [(0, 1, NEAR_DUPLICATES)]
    assert numbered([picture]) == numbered([]) == []


def test_hundreds_of_copies_are_one_group(random):
    picture = landscape(random)
    assert reasons_for([[picture] * 100 + [noisy(random, picture) for _ in range(300)]]) == {NEAR_DUPLICATES}


def test_a_slightly_turned_copy_overlaps(random):
    picture = landscape(random)
    turned = cv2.warpAffine(picture, cv2.getRotationMatrix2D((80, 60), 4, 1.04), (160, 120))
    assert reasons_for([[picture, turned], *strangers(random)]) == {OVERLAPPING}


@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.parametrize("speed", [0, 4, 16])
def test_ten_clips_are_ten_groups(random, speed, shuffled):
    assert reasons_for([clip(random, speed=speed) for _ in range(10)], shuffled) == {OVERLAPPING}


def test_tiles_that_overlap_by_half_are_grouped_by_scene(random):
    assert reasons_for([tiles(landscape(random, 320, 320), stride=64) for _ in range(4)]) == {OVERLAPPING}


def test_tiles_that_only_touch_are_grouped_by_scene(random):
    assert reasons_for([tiles(landscape(random, 384, 384)) for _ in range(4)] + strangers(random)) == {TILES}


def test_a_gradual_series_is_grouped_up_to_its_cuts(random):
    assert reasons_for([volume(random, 15) for _ in range(3)], shuffled=False) == {CONSECUTIVE}


def test_photographs_sorted_by_subject_stay_apart(random):
    subjects = [cv2.GaussianBlur(landscape(random), (0, 0), 6) // 2 for _ in range(5)]
    assert numbered([subject + landscape(random) // 2 for subject in subjects for _ in range(20)]) == []


UNRELATED = {
    "landscapes": lambda random, count: [landscape(random) for _ in range(count)],
    "shapes": lambda random, count: [draw_scene(random)[0] for _ in range(count)],
    "boxes": lambda random, count: [image_of(label_of(seed), seed) for seed in range(count)],
    "blank": lambda random, count: [np.full((30, 40, 3), number % 3, np.uint8) for number in range(count)],
    "conveyor": conveyor,
    "fundus": fundus,
    "weave": weave,
}


@pytest.mark.parametrize("count", [2, 8, 100])
@pytest.mark.parametrize("kind", UNRELATED)
def test_a_shared_layout_is_not_a_group(random, kind, count):
    assert numbered(UNRELATED[kind](random, count)) == []


def test_a_box_that_moves_on_flat_ground_is_not_a_clip():
    with tarfile.open(Path(__file__).parents[3] / "stored" / "workspace-0.1.0.tar.xz") as stored:
        files = [stored.extractfile(f"./data/mine/photos/{number}.png").read() for number in range(5)]
    assert numbered([cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR) for file in files]) == []


def test_a_copy_is_found_on_a_rig(random):
    parts = conveyor(random, 30)
    assert numbered([*parts, noisy(random, parts[4], 1)]) == [(4, 30, NEAR_DUPLICATES)]
