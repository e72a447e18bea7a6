import csv
import math

from recaffe.formats.tables import write_table


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.csv", [{"image": "=1+1", "@class": -0.25}, {"image": 'Füße, "x"\n', "more": math.nan}])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["image", "'@class", "more"], ["'=1+1", "-0.25", ""], ['Füße, "x"\n', "", ""]]
