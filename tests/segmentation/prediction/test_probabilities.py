"""`Segmenter.probabilities` and `recaffe predict --probabilities`."""

import weakref
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from recaffe.segmentation.prediction import probability_tiffs, sources
from tests.data.drawing import save
from tests.data.geotiffs import PLACE, write_geotiff
from tests.segmentation import bands
from tests.segmentation.prediction.test_files import RGB, VALUES, WORLD_FILE, images, pictures  # noqa: F401
from tests.segmentation.prediction.test_polygons import renamed
from tests.segmentation.prediction.test_segmenter import load, predict


@pytest.mark.parametrize("settings", [{}, {"window": 128}, {"flip": True, "scales": [0.8, 1]}], ids=str)
def test_probabilities_are_the_softmax_of_the_scores(settings, model):
    segmenter, image = load(model, **settings), np.tile(RGB, (3, 3, 1))
    found = segmenter.probabilities(image)
    assert (found.shape, found.dtype) == ((5, 150, 210), np.float32)
    for region, scores in segmenter.scores(image):
        np.testing.assert_allclose(found[:, *region], scores.double().softmax(0), atol=1e-6)
    np.testing.assert_array_equal(np.take_along_axis(found, segmenter.predict(image)[None], 0)[0], found.max(0))


@pytest.mark.parametrize("size", [(1, 1), (50, 70), (20, 1000), (300, 129)], ids=str)
def test_a_photograph_gets_a_band_for_each_class(size, model):
    save(Path("in/a.png"), np.resize(RGB, (*size, 3)))
    assert predict(model, "in", "--out", "out", "--probabilities", "--window", 128) == 0
    segmenter = load(model, window=128)
    expected = segmenter.probabilities("in/a.png")
    np.testing.assert_array_equal(tifffile.imread("out/a.probabilities.tif"), expected, strict=True)
    np.testing.assert_array_equal(Image.open("out/a.png"), segmenter.predict("in/a.png"))


@pytest.mark.parametrize("classic_bytes", [2**31, 0], ids=["TIFF", "BigTIFF"])
def test_a_scene_keeps_its_place_and_its_nodata(classic_bytes, band_model, monkeypatch, capfd):
    values = bands.scene(1, size=(400, 330))[0]
    values[:200, :180] = 0
    write_geotiff(Path("in/a.tif"), values, nodata=0)
    monkeypatch.setattr(sources, "HELD_VALUES", 100_000)
    monkeypatch.setattr(probability_tiffs, "CLASSIC_BYTES", classic_bytes)
    model = renamed(band_model, names := ["<bare> & dry", 'l\'été "2"'])
    assert predict(model, "in", "--out", "out", "--probabilities", "--window", 192) == 0
    with rasterio.open("out/a.probabilities.tif") as made:
        assert (made.crs, made.transform, list(made.descriptions)) == (*PLACE.values(), names)
        np.testing.assert_array_equal(made.read_masks() == 0, [values[..., 0] == 0] * 2)
        np.testing.assert_array_equal(made.read(), load(model, window=192).probabilities("in/a.tif"))
    assert capfd.readouterr().err == ""


def test_a_world_file_places_the_probabilities(model):
    save(Path("in/a.png"), RGB)
    Path("in/a.pgw").write_text(WORLD_FILE)
    for _ in range(2):
        assert predict(model, "in", "--out", "out", "--probabilities") == 0
    assert pictures("out") == ["a.probabilities.tif", "a.tif"]
    with rasterio.open("out/a.probabilities.tif") as made:
        assert made.transform == PLACE["transform"]
        np.testing.assert_array_equal(made.read(), load(model).probabilities("in/a.png"))


@pytest.mark.parametrize("width", [70, 33], ids=["even", "uneven"])
def test_a_stack_gets_a_page_for_each_image(width, band_model):
    pages = [VALUES, VALUES[::-1, :width]]
    with tifffile.TiffWriter("in/a.tif") as file:
        for page in pages:
            file.write(page, photometric="minisblack", planarconfig="contig", metadata=None)
    assert predict(band_model, "in", "--out", "out", "--probabilities") == 0
    expected = list(map(load(band_model).probabilities, pages))
    with tifffile.TiffFile("out/a.probabilities.tif") as file:
        np.testing.assert_equal([page.asarray() for page in file.pages], expected)
    if width == 70:
        np.testing.assert_array_equal(load(band_model).probabilities("in/a.tif"), expected)


def test_not_even_a_row_of_a_scenes_probabilities_is_held(model, monkeypatch):
    write_geotiff(Path("in/a.tif"), np.resize(RGB, (130, 6000, 3)), tiled=True)
    monkeypatch.setattr(sources, "HELD_VALUES", 100_000)
    held, storing = [], probability_tiffs.ProbabilityTiles.storing

    def watched(self, page, pieces):
        def noting():
            for piece in pieces:
                alive.append(weakref.ref(piece.probabilities))
                held.append(sum(each() is not None for each in alive))
                yield piece

        alive = []
        return storing(self, page, noting())

    monkeypatch.setattr(probability_tiffs.ProbabilityTiles, "storing", watched)
    assert predict(model, "in", "--out", "out", "--probabilities", "--window", 256) == 0
    assert len(held) > 20 and max(held) <= 2


def test_probabilities_do_not_outlive_their_prediction_and_spare_a_users_file(model, capsys):
    save(Path("in/a.png"), RGB)
    assert predict(model, "in", "--out", "out", "--probabilities") == 0
    assert predict(model, "in", "--out", "out") == 0
    assert pictures("out") == ["a.png"]
    mine = save(Path("out/a.probabilities.tif"), RGB).read_bytes()
    assert predict(model, "in", "--out", "out", "--probabilities") == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert predict(model, "in", "--out", "out") == 0
    assert Path("out/a.probabilities.tif").read_bytes() == mine


def test_an_image_that_is_named_like_anothers_probabilities_keeps_its_labels(model, capsys):
    write_geotiff(Path("in/a.probabilities.tif"), RGB)
    write_geotiff(Path("in/a.tif"), RGB)
    assert predict(model, "in", "--out", "out", "--probabilities") == 1
    assert "would both go to" in capsys.readouterr().err
    assert predict(model, "in", "--out", "out") == 0
    assert pictures("out") == ["a.probabilities.tif", "a.tif"]


def test_a_scene_that_is_cut_leaves_no_probabilities(band_model, monkeypatch):
    path = write_geotiff(Path("in/a.tif"), bands.scene(1, size=(600, 300))[0], compress="lzw")
    path.write_bytes(path.read_bytes()[:-20_000])
    monkeypatch.setattr(sources, "HELD_VALUES", 100_000)
    monkeypatch.setattr("recaffe.segmentation.prediction.segmenter.HELD_VALUES", 100_000)
    monkeypatch.setattr("recaffe.segmentation.prediction.admission.SAMPLE_SIDE", 100)
    assert predict(band_model, "in", "--out", "out", "--window", 192, "--probabilities") == 1
    assert not Path("out").exists()
