import numpy as np
import pytest

from recaffe.data.sources.splits.looks import EDGE, SIDE, Look
from tests.data.sources.splits.scenes import landscape


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 900, 3), (1500, 1, 2), (5, 7, 4), (1200, 300, 3), (20, 20, 200)])
def test_any_image_has_a_look_of_one_size(shape, dtype):
    look = Look.of(np.random.default_rng(0).integers(0, 256, shape).astype(dtype))
    assert (len(look.thumbnail), len(look.edges)) == (SIDE * SIDE, 4 * EDGE)
    assert look.blank == (shape[:2] == (1, 1))


def test_further_channels_and_the_order_in_memory_do_not_matter():
    image = landscape(np.random.default_rng(0))
    assert Look.of(np.dstack([image, image[::-1]])) == Look.of(np.asfortranarray(image)) == Look.of(image)
