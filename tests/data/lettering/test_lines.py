import re
import unicodedata

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from recaffe.data.lettering import Lettering

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    """The machine's fonts: none, until a test adds some."""
    paths = []
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", lambda: paths)
    return paths


@pytest.fixture
def install(installed, tmp_path):
    def add(characters, family="Blocks", style="Regular", width=1000):
        """A font that draws each of the characters as a solid block, `width` thousandths of an em wide."""
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for corner in (0, 800), (width, 800), (width, 0):
            pen.lineTo(corner)
        pen.closePath()
        font = FontBuilder(1000)
        font.setupGlyphOrder([".notdef", "block"])
        font.setupCharacterMap(dict.fromkeys(map(ord, characters), "block"))
        font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
        font.setupHorizontalMetrics(dict.fromkeys([".notdef", "block"], (width, 0)))
        font.setupHorizontalHeader(ascent=800, descent=-200)
        font.setupNameTable({"familyName": family, "styleName": style})
        installed.append(str(tmp_path / f"{len(installed)}.ttf"))
        font.save(installed[-1])

    return add


def shown(name, width=1000):
    return Lettering([name]).fitted([name], width)[name]


def ink(name):
    return np.asarray(Lettering([name]).mask(shown(name)))


@pytest.mark.parametrize("name", ["Fußgänger", "Дорога", "Ψηφίδα", "طريق", "כביש", "$x^2$ \\frac{"])
def test_common_scripts_need_no_installed_font(name):
    assert shown(name) == name and ink(name).any()


@pytest.mark.parametrize(
    ("name", "text"),
    [("道路 2", r"\u9053\u8def 2"), ("car🚗", r"car\U0001f697"), ("a\udcff\x00\u202e", r"a\udcff\x00\u202e")],
)
def test_what_cannot_be_drawn_is_escaped(name, text):
    assert shown(name) == text


def test_an_installed_font_fills_in(install):
    install("道")
    assert shown("道路") == r"道\u8def"
    assert (ink("道") == 255).sum() > 100


def test_a_regular_font_is_preferred(install):
    install("道", style="Bold", width=3000)
    install("道")
    assert ink("道").shape[1] < 20


def test_broken_fonts_and_fonts_of_boxes_are_passed_over(install, installed, tmp_path):
    install("道", family=".LastResort")
    (tmp_path / "broken.ttf").write_bytes(b"no font")
    installed.append(str(tmp_path / "broken.ttf"))
    assert shown("道") == r"\u9053"


def test_a_letter_and_a_mark_that_share_no_font_are_escaped(install):
    install("道")
    assert shown("道\u0301") == r"\u9053\u0301"


def test_arabic_letters_join():
    inked_columns = np.flatnonzero(ink("سسس").any(axis=0))
    assert np.diff(inked_columns).max() == 1


def test_hebrew_runs_from_right_to_left():
    """Lamed alone rises above the other letters."""
    mask = ink("למממ") > 100
    top_row = mask[mask.any(axis=1).argmax()]
    assert top_row.argmax() > mask.shape[1] / 2


def test_accents_stored_apart_are_composed():
    assert shown(unicodedata.normalize("NFD", "Fußgänger")) == "Fußgänger"


def test_no_cut_splits_an_escape_or_strands_a_mark():
    assert re.fullmatch(r"(\\u9053)+…(\\u9053)+", shown("道" * 40, 200))
    assert re.fullmatch("(x\u0301)+…(x\u0301)+", shown("x\u0301" * 80, 200))


def test_names_that_would_look_alike_are_told_apart():
    names = ["a b", "a\nb", "a  b ", "道", r"\u9053"]
    assert len(set(Lettering(names).fitted(names, 200).values())) == len(names)


@pytest.mark.parametrize("name", ["W" * 90, "il" * 400, "طريق " * 30, "道" * 30, ""])
def test_a_fitted_name_fits(name):
    assert Lettering([name]).mask(shown(name, 150)).width <= 150
