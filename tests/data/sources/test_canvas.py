from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.path import Path

from recaffe.data.sources.canvas import Canvas

IMAGE = SimpleNamespace(size=(40, 60))


def drawn(draw):
    draw(canvas := Canvas(IMAGE, *IMAGE.size))
    mask = canvas.mask("a test")
    return np.array(mask.values)[mask.regions]


@pytest.mark.parametrize("seed", range(30))
def test_a_polygon_holds_the_pixels_whose_centres_are_inside(seed):
    points = np.random.default_rng(seed).uniform(-25, 75, (3 + seed % 7, 2))
    centres = np.mgrid[:40, :60][::-1].reshape(2, -1).T + 0.5
    expected = Path(points).contains_points(centres).reshape(40, 60)
    np.testing.assert_array_equal(drawn(lambda canvas: canvas.polygon("a", points)) == "a", expected)


@pytest.mark.parametrize(("left", "top"), [(-3, -2), (58, 37), (70, 5), (-20, 5)])
def test_a_patch_is_cut_at_the_images_edge(left, top):
    inside = np.random.default_rng(0).random((6, 7)) < 0.5
    expected = np.zeros((140, 160), bool)
    expected[50 + top : 56 + top, 50 + left : 57 + left] = inside
    found = drawn(lambda canvas: canvas.patch("a", inside, left, top)) == "a"
    np.testing.assert_array_equal(found, expected[50:90, 50:110])


def test_shapes_turn_clockwise():
    found = drawn(lambda canvas: canvas.ellipse("a", (30, 20), (18, 5), 30)) == "a"
    assert found.sum() == pytest.approx(np.pi * 18 * 5, rel=0.02)
    assert found[27, 42] and not found[13, 42]
