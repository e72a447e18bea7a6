"""The table that every `recaffe predict` writes."""

import csv
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from recaffe.segmentation.prediction.segmenter import Segmenter
from tests.data.drawing import save
from tests.data.geotiffs import write_geotiff
from tests.segmentation import bands
from tests.segmentation.prediction.test_files import RGB, VALUES, images  # noqa: F401
from tests.segmentation.prediction.test_polygons import renamed
from tests.segmentation.prediction.test_segmenter import load, predict

TABLE = Path("out/predictions.csv")


def rows(path=TABLE):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def sizes():
    """The table's pixels for each image, which must be those of its prediction."""
    found = {row["image"]: int(row["pixels"]) for row in rows()}
    assert len(found) == len(rows())
    assert found == {name: np.asarray(Image.open(f"out/{name}")).size for name in found}
    return found


def write_photos(height):
    for name in "abc":
        save(Path(f"in/{name}.png"), RGB[:height, :10])


def test_rows_have_each_classs_area_and_confidence_with_the_least_sure_first(band_model):
    gappy = bands.scene(1, size=(300, 280))[0]
    gappy[:150, :170] = 0
    write_geotiff(Path("in/day 2/gappy.tif"), gappy, nodata=0)
    write_geotiff(Path("in/blank.tif"), VALUES * 0, nodata=0)
    tifffile.imwrite("in/stack.tif", [VALUES, VALUES // 2], photometric="minisblack", planarconfig="contig")
    assert predict(band_model, "in", "--out", "out", "--window", 128) == 0
    *known, blank = rows()
    assert (blank["image"], blank["page"], blank["confidence"], blank["pixels"]) == ("blank.tif", "", "", "0")
    assert len(known) == 3 and known == sorted(known, key=lambda row: float(row["confidence"]))
    for row in known:
        page = int(row["page"]) if row["page"] else ...
        labels = tifffile.imread(f"out/{row['image']}")[page]
        highest = load(band_model, window=128).probabilities(f"in/{row['image']}")[page].max(0).astype(float)
        for suffix, where in ("", labels != 255), (": ground", labels == 0), (": crop", labels == 1):
            assert int(row[f"pixels{suffix}"]) == where.sum()
            if where.any():
                assert float(row[f"confidence{suffix}"]) == pytest.approx(highest[where].mean(), abs=2e-6)
            else:
                assert row[f"confidence{suffix}"] == ""


def test_names_stay_text_in_a_spreadsheet_and_displace_no_column(model):
    names = ["=1+1.png", 'a, "b"\n.png', os.fsdecode(b"\xff.png"), "été.png"]
    for name in names:
        save(Path("in", name), RGB)
    classes = ["=A1", "image", "confidence", "pixels", "-1"]
    assert predict(renamed(model, classes), "in", "--out", "out", "--polygons") == 0
    assert {row["image"] for row in rows()} == {"'=1+1.png", names[1], "?.png", "été.png"}
    assert len(rows()[0]) == 3 + 2 * len(classes) and all(title[0].isalpha() for title in rows()[0])


def test_the_table_covers_the_folder_as_it_is_after_each_run(model):
    write_photos(10)
    assert predict(model, "in", "--out", "out") == 0
    write_photos(20)
    Path("in/c.png").write_text("damaged since")
    assert predict(model, "in/b.png", "in/c.png", "--out", "out") == 1
    assert sizes() == {"a.png": 100, "b.png": 200, "c.png": 100}

    shutil.copytree("out", "copy", copy_function=shutil.copyfile)
    Path("copy/a.png").unlink()
    assert predict(model, "in/b.png", "--out", "copy") == 0
    assert {row["image"] for row in rows(Path("copy/predictions.csv"))} == {"b.png", "c.png"}

    Image.new("P", (3, 3)).save("out/c.png")
    assert predict(model, "in/b.png", "--out", "out") == 0
    assert sizes() == {"a.png": 100, "b.png": 200}


def test_two_models_share_a_table(model):
    write_photos(10)
    assert predict(model, "in/a.png", "--out", "out") == 0
    assert predict(renamed(model, list("vwxyz")), "in/b.png", "--out", "out") == 0
    blanks = {row["image"]: (row["pixels: disc"] == "", row["pixels: w"] == "") for row in rows()}
    assert blanks == {"a.png": (False, True), "b.png": (True, False)}


def test_an_interrupted_run_writes_the_table_of_what_is_there(model, monkeypatch):
    write_photos(10)
    assert predict(model, "in", "--out", "out") == 0
    write_photos(20)
    pieces, calls = Segmenter.pieces, []

    def interrupted(*given, **named):
        calls.append(given)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGTERM)
        return pieces(*given, **named)

    monkeypatch.setattr(Segmenter, "pieces", interrupted)
    assert predict(model, "in", "--out", "out") == 130
    assert sizes() == {"a.png": 200, "b.png": 100, "c.png": 100}


def test_a_killed_run_leaves_no_wrong_table_and_the_next_has_its_rows(model):
    write_photos(10)
    assert predict(model, "in", "--out", "out", "--polygons") == 0
    write_photos(20)
    dying = (
        "import os, sys; from recaffe.cli.main import main; from recaffe.segmentation.prediction.records import Records"
        "\nadd = Records.add"
        "\nRecords.add = lambda self, record: os._exit(9) if record.image == 'b.png' else add(self, record)"
        "\nmain(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", dying, "predict", model, "in", "--out", "out"]).returncode == 9
    assert not TABLE.exists() and not Path("out/polygons.json").exists()
    assert predict(model, "in/c.png", "--out", "out") == 0
    assert sizes() == {"a.png": 200, "c.png": 200}


@pytest.mark.parametrize("is_ours", [False, True], ids=["a user's own", "edited"])
def test_a_users_table_is_never_overwritten(is_ours, model, capsys):
    write_photos(10)
    Path("out").mkdir()
    if is_ours:
        assert predict(model, "in/a.png", "--out", "out") == 0
    with TABLE.open("a") as file:
        file.write("Ada labels these\n")
    before = TABLE.read_bytes()
    assert predict(model, "in", "--out", "out") == 1
    assert "predictions.csv was edited, or not written by recaffe" in capsys.readouterr().err
    assert TABLE.read_bytes() == before and not Path("out/b.png").exists()
    TABLE.rename("out/mine.csv")
    assert predict(model, "in", "--out", "out") == 0


def test_a_damaged_record_costs_only_its_row(model):
    write_photos(10)
    assert predict(model, "in", "--out", "out") == 0
    next(path for path in Path("out/.recaffe").glob("*.record") if "a.png" in path.read_text()).write_text("")
    assert predict(model, "in/b.png", "--out", "out") == 0
    assert sizes() == {"b.png": 100, "c.png": 100}
