import pytest

from recaffe.data.lettering.shortening import shortened


def cut(names, room=30):
    return list(shortened({name: list(name) for name in names}, room, len).values())


def test_names_that_fit_stay_whole():
    assert cut(["road", "x" * 30, ""]) == ["road", "x" * 30, ""]


def test_a_lone_name_keeps_both_ends():
    assert cut(["start" + "-" * 50 + "end.png"], 15) == ["start--…end.png"]


@pytest.mark.parametrize(("before", "after"), [(200, 0), (0, 200), (200, 200), (20, 20), (5000, 5000)])
def test_the_difference_stays_wherever_it_is(before, after):
    words = ["oak", "elm", "fir"]
    for word, text in zip(words, cut(["-" * before + word + "-" * after for word in words]), strict=True):
        assert word in text and len(text) <= 30


def test_differences_in_two_places_both_stay():
    parts = [(city, frame) for city in ("ulm", "bonn") for frame in ("17", "42")]
    texts = cut([f"{'-' * 40}{city}{'-' * 40}{frame}{'-' * 40}" for city, frame in parts], 36)
    assert all(city in text and frame in text for (city, frame), text in zip(parts, texts, strict=True))


def test_names_that_no_cut_tells_apart_are_numbered():
    texts = cut(["x" * length for length in range(100, 160)], 12)
    assert len(set(texts)) == 60 and max(map(len, texts)) <= 12


def test_a_number_that_is_taken_is_passed_over():
    names = {"first": "road", "second": "road #2", "third": "road"}
    assert list(shortened(names, 30, len).values()) == ["road", "road #2", "road #3"]


def test_names_stay_distinct_without_any_room():
    assert cut(["road", "sky"], 0) == ["…", "… #2"]
