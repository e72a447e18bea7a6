import cv2
import numpy as np
import pytest
from pycocotools import mask as coco

from recaffe.data.images import ArrayImage
from recaffe.data.sources.canvas import Canvas
from recaffe.segmentation.prediction.outlines import polygons


def random_mask(seed):
    """From noise, which has every way in which pixels can touch, to smooth blobs and thin lines."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 120, 2)
    grain = rng.choice([1, 2, 5, 15, 40])
    coarse = rng.random((height // grain + 2, width // grain + 2))
    field = coarse[:height, :width] if grain == 1 else cv2.resize(coarse, (width, height), None, 0, 0, cv2.INTER_CUBIC)
    mask = (field > rng.uniform(0.1, 0.8)).astype(np.uint8)
    for _ in range(rng.integers(4)):
        cv2.line(mask, *rng.integers(120, size=(2, 2)).tolist(), int(rng.integers(2)))
    return mask.astype(bool)


def by_pycocotools(ring, size):
    return coco.decode(coco.frPyObjects([ring.ravel().tolist()], *size))[..., 0].astype(bool)


def by_centres(ring, size):
    """As recaffe reads CVAT's and Label Studio's own exports."""
    canvas = Canvas(ArrayImage(np.zeros(size, np.uint8)))
    canvas.polygon("it", ring)
    drawn = canvas.mask("test")
    return drawn.regions == drawn.values.index("it")


@pytest.mark.filterwarnings("ignore:__array__")
@pytest.mark.parametrize("draw", [by_pycocotools, by_centres])
def test_each_region_gives_one_polygon_with_exactly_its_pixels(draw):
    for seed in range(60):
        mask = random_mask(seed)
        count, regions = cv2.connectedComponents(mask.astype(np.uint8))
        found = []
        for ring, area in polygons(mask):
            drawn = draw(ring, mask.shape)
            found.append(regions[drawn][0])
            assert np.array_equal(drawn, regions == found[-1]), seed
            x, y, width, height = cv2.boundingRect(drawn.astype(np.uint8))
            assert (area, *ring.min(axis=0), *ring.max(axis=0)) == (drawn.sum(), x, y, x + width, y + height)
        assert sorted(found) == list(range(1, count)), seed


def test_the_cut_to_a_hole_is_straight_and_stays_in_its_region():
    mask = np.ones((8, 9), bool)
    mask[3:5, 4:6] = False
    [(ring, _)] = polygons(mask)
    assert ring.tolist() == [[0, 8], [9, 8], [9, 0], [4, 0], [4, 3], [6, 3], [6, 5], [4, 5], [4, 0], [0, 0]]


def test_slopes_need_far_fewer_points_than_they_have_steps():
    mask = cv2.circle(np.zeros((220, 220), np.uint8), (110, 110), 100, 1, -1)
    corners = np.sum(np.diff(np.diff(mask.astype(int), axis=0), axis=1) != 0)
    [(ring, _)] = polygons(mask.astype(bool))
    assert len(ring) < corners / 3
