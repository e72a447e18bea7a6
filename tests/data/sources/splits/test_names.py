from itertools import product

import numpy as np
import pytest

from recaffe.data.sources.splits.likeness import AUGMENTED, links
from recaffe.data.sources.splits.looks import Look
from recaffe.data.sources.splits.names import FRAMES, SLICES, TILES

BLANK = Look.of(np.zeros((8, 8, 3), np.uint8))


@pytest.mark.parametrize(
    ("first", "second", "other", "reason"),
    [
        ("train/plot_057_jpg.rf.836c1b15", "valid/plot_057_jpg.rf.4ad3fd1d", "plot_058_jpg.rf.ca73949f", AUGMENTED),
        ("cat", "cat_flip", "dog_flip", AUGMENTED),
        ("img7_aug1", "img7_rot90_aug2", "img8_aug1", AUGMENTED),
        ("clip3_frame07", "clip3_frame08", "clip30_frame07", FRAMES),
        ("video_2/0001", "video_2/0950", "video_3/0001", FRAMES),
        ("Seq05VD_f00390", "Seq05VD_f01140", "Seq06VD_f00390", FRAMES),
        ("day1/frame_1", "day1/frame_2", "day2/frame_1", FRAMES),
        ("walk_mp4-3_jpg.rf.836c1b15", "walk_mp4-41_jpg.rf.4ad3fd1d", "run_mp4-3_jpg.rf.ca73949f", FRAMES),
        ("scene1_x0_y512", "scene1_x512_y0", "scene2_x0_y512", TILES),
        ("oslo_r1_c2", "oslo_r2_c1", "bergen_r1_c2", TILES),
        ("oslo_tile_3_4", "oslo_tile_4_4", "bergen_tile_3_4", TILES),
        ("Tile 2/image_part_001", "Tile 2/image_part_009", "Tile 3/image_part_001", TILES),
        ("slide4_patch_1", "slide4_patch_2", "slide5_patch_1", TILES),
        ("case01_slice_03", "case01_slice_04", "case02_slice_03", SLICES),
    ],
)
def test_names_of_one_source_are_linked(first, second, other, reason):
    assert links([first, second, other], [BLANK] * 3) == [(0, 1, reason)]


@pytest.mark.parametrize(
    "patterns",
    [
        ["frame_{:04}"],
        ["survey2024/frame_{:04}"],
        ["IMG_{:04}", "DSC{:05}"],
        ["video_{}", "tile_{}", "scene{}"],
        ["benign ({})", "malignant ({})"],
        ["cats/{}", "dogs/{}"],
        ["tumour_patch_{}", "normal_patch_{}"],
        ["cat_aug_{}", "aug_{}"],
        ["eclipse1_{}", "covid19_{}"],
        ["same"],
    ],
)
def test_a_series_or_a_category_is_not_a_group(patterns):
    names = [pattern.format(number) for pattern in patterns for number in range(12)]
    assert links(names, [BLANK] * len(names)) == []


def group_count(names):
    return len(names) - len(links(names, [BLANK] * len(names)))


@pytest.mark.parametrize("pattern", ["{}_{}_{}", "{}/{:02}-{:02}_sat", "{}_2019_{}_{}"])
@pytest.mark.parametrize("steps", [(0, 1, 2), (0, 256, 512, 600)])
def test_rows_and_columns_that_fill_a_grid_are_tiles(pattern, steps):
    names = [pattern.format(*cell) for cell in product(["austin", "tyrol", "vienna"], steps, steps[:2])]
    assert group_count(names) == 3
    assert group_count(names[1:]) == 3  # An empty tile was dropped.


@pytest.mark.parametrize(
    "names",
    [
        ["cat_1_1", "cat_1_2", "cat_2_1", "cat_3_1", "dog_1_2", "dog_2_1"],
        [f"cat_1_{number}" for number in range(6)],
        [f"cam_2024_{month:02}_{day:02}" for month in (1, 2) for day in range(1, 29)],
        [f"cam_{year}-{month:02}" for year in (2023, 2024) for month in range(1, 13)],
        [f"IMG_{day}_{time}" for day in (20240101, 20240102) for time in (120000, 130000)],
    ],
)
def test_two_numbers_that_fill_no_grid_and_dates_are_no_tiles(names):
    assert group_count(names) == len(names)
