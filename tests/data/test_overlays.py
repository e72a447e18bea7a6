import numpy as np
import pytest

from recaffe.data.overlays import overlay, to_rgb


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("size", [(1, 1), (2, 3), (5, 4)])
@pytest.mark.parametrize(
    ("pixel", "rgb", "grey"),
    [
        ([90], [90, 90, 90], 90),
        ([200, 100], [200, 100, 150], 136),
        ([10, 20, 250], [250, 20, 10], 88),
        ([10, 20, 250, 7], [250, 20, 10], 88),
        ([10, 20, 250, *[7] * 600], [250, 20, 10], 88),
    ],
)
def test_any_number_of_channels_is_drawn(pixel, rgb, grey, size, dtype):
    image = np.full((*size, len(pixel)), pixel, dtype)
    np.testing.assert_array_equal(to_rgb(image), np.full((*size, 3), rgb, np.uint8), strict=True)
    tinted = np.full((*size, 3), [grey // 2 + 50, grey // 2, grey // 2], np.uint8)
    np.testing.assert_array_equal(overlay(image, np.zeros(size, np.uint8), [(100, 0, 0)]), tinted, strict=True)
    assert (image == pixel).all()
