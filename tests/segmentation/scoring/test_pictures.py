import matplotlib
import numpy as np
import pytest

from recaffe.segmentation.scoring.confusion import Scores
from recaffe.segmentation.scoring.pictures import class_chart

pytestmark = pytest.mark.filterwarnings("error")


def chart(classes, title="val"):
    return class_chart(Scores(np.eye(len(classes), dtype=int) * 9 + 1), classes, title)


@pytest.mark.parametrize(("one", "other"), [("道路", "歩道"), ("$\\frac{$", "$\\frac}$")])
def test_names_and_titles_are_drawn_as_they_are_written(one, other):
    charts = chart([one, "sky"], one), chart([other, "sky"], one), chart([one, "sky"], other)
    assert len({drawn.tobytes() for drawn in charts}) == 3


def test_long_names_that_differ_in_the_middle_are_drawn_differently():
    oak, elm = (f"{'plant/' * 20}{tree}{'/tall' * 20}" for tree in ("oak", "elm"))
    assert not np.array_equal(chart([oak, elm]), chart([elm, oak]))


def test_matplotlibs_settings_do_not_change_the_chart():
    plain = chart(["road", "sky"])
    with matplotlib.rc_context({"figure.facecolor": "black", "figure.dpi": 50, "text.usetex": True}):
        assert np.array_equal(chart(["road", "sky"]), plain)
