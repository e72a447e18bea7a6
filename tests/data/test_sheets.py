import numpy as np
import pytest

from recaffe.data.overlays import IGNORED_COLOUR, voc_colour
from recaffe.data.sheets import MOST_LEGEND_CLASSES, contact_sheet

pytestmark = pytest.mark.filterwarnings("error")

TEAL = (1, 150, 160)
PICTURE = np.full((20, 40, 3), TEAL, np.uint8)
PALETTE = [voc_colour(index + 1) for index in range(100)]


def sheet(classes, captions=("image",)):
    return contact_sheet([[(caption, PICTURE) for caption in captions]], classes, PALETTE)


def rows_with(picture, colour):
    return np.flatnonzero((picture == colour).all(axis=2).any(axis=1))


def test_the_legend_is_above_the_pictures():
    drawn = sheet(["road", "sky"])
    assert all(
        rows_with(drawn, colour).max() < rows_with(drawn, TEAL).min() for colour in [*PALETTE[:2], IGNORED_COLOUR]
    )


def test_names_in_any_script_give_pictures_that_differ_and_repeat():
    names = ["Fußgänger", "Fußgönger", "лес", "дом", "道路", "歩道", "सड़क", "ถนน", "طريق", "$\\frac{$"]
    drawn = [sheet([name], [name]).tobytes() for name in names]
    assert len(set(drawn)) == len(names)
    assert drawn == [sheet([name], [name]).tobytes() for name in names]


def test_captions_that_differ_in_the_middle_are_drawn_differently():
    drawn = sheet(["road"], [f"{'folder/' * 20}{number}{'_left' * 20}" for number in (1, 2)])
    captions = drawn[: rows_with(drawn, TEAL).min()][-20:, 6:]
    assert not np.array_equal(*np.hsplit(captions, 2))


def test_legend_entries_carry_their_index():
    """Entries so long that each has a line, and alike but for the index."""
    drawn = sheet(["long name " * 9] * 2)
    first, second = (drawn[rows_with(drawn, colour), 24:] for colour in PALETTE[:2])
    assert first.shape == second.shape and not np.array_equal(first, second)


def test_the_legend_counts_the_classes_that_it_leaves_out():
    names = [f"class {index}" for index in range(100)]
    drawn = [sheet(names[:count]) for count in (MOST_LEGEND_CLASSES, 99, 100)]
    assert len({picture.tobytes() for picture in drawn}) == 3
    assert not rows_with(drawn[-1], PALETTE[MOST_LEGEND_CLASSES]).size
