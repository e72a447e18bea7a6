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
