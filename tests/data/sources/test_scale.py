import numpy as np
import pytest

from recaffe.data.sources.survey.scale import measure, scale_for

CLASSES = ["ground", "thing", "wire"]


def scene(thing, wire=0):
    label = np.zeros((1500, 2000), np.uint8)
    label[100 : 100 + thing, 100 : 100 + thing] = 1
    label[1400 : 1400 + wire] = 2
    return label


def test_a_lines_width_and_an_objects_span_are_measured():
    sizes = measure([scene(600, wire=6), scene(40, wire=6)], CLASSES)
    assert sizes.widths["wire"] == 6 and sizes.spans["thing"] == 600


@pytest.mark.parametrize(
    ("label", "by_image", "downscale", "cause"),
    [
        (scene(1200), 4, 4, "under 320 pixels"),
        (scene(1290), 20, 8, "textures"),
        (scene(450), 4, 3, '"thing" spans about 450'),
        (scene(60), 4, 1, '"thing" spans about 60'),
        (scene(1200, wire=6), 4, 2, '"wire" is about 6 pixels wide'),
        (scene(0, wire=3), 4, 1, '"wire" is about 3 pixels wide'),
        (scene(0), 3, 3, "under 320 pixels"),
    ],
)
def test_the_tightest_limit_decides_and_is_named(label, by_image, downscale, cause):
    scale = scale_for(measure([label], CLASSES), by_image)
    assert scale.downscale == downscale and cause in scale.reason
