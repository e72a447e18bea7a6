"""`recaffe predict` on files other than photographs."""

import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.control import GroundControlPoint

from recaffe.data.images import ArrayImage, TiffImage
from recaffe.data.overlays import overlay
from recaffe.segmentation.prediction import planning, segmenter, sources, writing
from recaffe.segmentation.prediction.label_tiffs import write_label_tiff
from tests.data.drawing import exif, save
from tests.data.geotiffs import PLACE, write_geotiff
from tests.segmentation import bands
from tests.segmentation.prediction.test_segmenter import load, predict

VALUES, _ = bands.scene(2000, size=(50, 70))
RGB = (VALUES[..., :3] >> 4).astype(np.uint8)
WORLD_FILE = "0.5\n0\n0\n-0.5\n500000.25\n4599999.75\n"


def pictures(folder):
    """All that is there, but for the table and what it is made from."""
    return sorted({path.name for path in Path(folder).iterdir()} - {"predictions.csv", ".recaffe"})


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    return Path("in")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"endianness": "big"},
        {"transform": rasterio.Affine(0.4, 0.3, 500_000, 0.3, -0.4, 4_600_000)},
        {"crs": rasterio.CRS.from_wkt('LOCAL_CS["Réseau local",UNIT["metre",1]]')},
        {"crs": "+proj=laea +lat_0=47.3 +lon_0=8.1 +ellps=GRS80"},
        {"transform": None, "gcps": [GroundControlPoint(n, n % 7, 500_000 + n, 4_600_000 - n) for n in range(200)]},
    ],
    ids=["plain", "big-endian", "rotated", "accents", "own projection", "control points"],
)
def test_a_geotiff_gives_a_geotiff_in_the_same_place(options, band_model, images, capfd, recwarn):
    write_geotiff(images / "a.tif", VALUES, **options)
    recwarn.clear()
    assert predict(band_model, images, "--out", "out") == 0
    assert (capfd.readouterr().err, recwarn.list) == ("", [])
    with rasterio.open(images / "a.tif") as given, rasterio.open("out/a.tif") as made:
        assert (made.crs, made.transform, made.gcps[1]) == (given.crs, given.transform, given.gcps[1])
        assert [(point.x, point.row) for point in made.gcps[0]] == [(point.x, point.row) for point in given.gcps[0]]
        assert (made.nodata, made.profile["tiled"], made.profile["compress"]) == (255, True, "deflate")
        assert made.colormap(1)[1] == (20, 200, 90, 255)
        np.testing.assert_array_equal(made.read(1), load(band_model).predict(VALUES))


@pytest.mark.parametrize(("name", "sidecar"), [("a.png", "a.pgw"), ("a.tif", "a.tfw"), ("a.png", "a.png.aux.xml")])
def test_a_world_file_places_the_prediction(name, sidecar, model, images, recwarn):
    save(images / name, RGB)
    numbers = ", ".join(map(str, PLACE["transform"].to_gdal()))
    notes = f"<PAMDataset><GeoTransform>{numbers}</GeoTransform></PAMDataset>"
    (images / sidecar).write_text(notes if sidecar.endswith(".xml") else WORLD_FILE)
    for _ in range(2):
        assert predict(model, images, "--out", "out") == 0
    assert (pictures("out"), recwarn.list) == (["a.tif"], [])
    with rasterio.open("out/a.tif") as made:
        assert (made.transform, made.nodata) == (PLACE["transform"], 255)


@pytest.mark.parametrize("fault", ["cannot be read", "EXIF", "`geo` extra"])
def test_a_world_file_is_never_dropped_silently(fault, model, images, monkeypatch, capsys):
    save(images / "a.jpg", RGB, exif=exif(6 if fault == "EXIF" else 1))
    (images / "a.jgw").write_text("0.5" if fault == "cannot be read" else WORLD_FILE)
    if "geo" in fault:
        monkeypatch.setitem(sys.modules, "rasterio", None)
    assert predict(model, images, "--out", "out") == 1
    assert fault in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize("options", [{}, {"compress": "lzw"}, {"tiled": True, "compress": "zstd"}], ids=str)
def test_a_scene_is_read_by_windows_and_equals_its_array(options, band_model, images, monkeypatch):
    values = bands.scene(1, size=(600, 530))[0].astype(np.float32)
    values[:300, :280] = np.nan
    write_geotiff(images / "a.tif", np.nan_to_num(values, nan=-9999), nodata=-9999, **options)
    expected = load(band_model, window=192).predict(values)
    assert np.array_equal(expected == 255, np.isnan(values[..., 0]))

    read, sizes = TiffImage.bands, []
    monkeypatch.setattr(TiffImage, "bands", lambda *given: sizes.append((part := read(*given)).size) or part)
    monkeypatch.setattr("recaffe.segmentation.prediction.admission.SAMPLE_SIDE", 100)
    for module in sources, segmenter:
        monkeypatch.setattr(module, "HELD_VALUES", 400_000)
    monkeypatch.setitem(writing.OVERLAY_SIDES, ".tif", 200)
    assert predict(band_model, images, "--out", "out", "--window", 192, "--overlays") == 0
    assert max(sizes) <= 400_000
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), expected)
    channels = np.nan_to_num(bands.FIVE.channels(values, np.float32))
    drawn = overlay(channels, expected, load(band_model).palette)[::3, ::3]
    assert np.abs(np.asarray(Image.open("out/a.overlay.jpg"), int) - drawn).mean() < 8


def test_a_plain_tiff_gives_a_png_unless_it_is_a_scene(model, images, monkeypatch):
    save(images / "small.tif", RGB[:20])
    save(images / "large.tif", RGB)
    monkeypatch.setattr(planning, "SCENE_PIXELS", 2000)
    assert predict(model, images, "--out", "out") == 0
    assert pictures("out") == ["large.tif", "small.png"]


def test_a_scene_that_is_cut_leaves_nothing_and_the_others_are_done(band_model, images, monkeypatch, capsys):
    path = write_geotiff(images / "a.tif", bands.scene(1, size=(600, 300))[0], compress="lzw")
    path.write_bytes(path.read_bytes()[:-20_000])
    write_geotiff(images / "b.tif", VALUES)
    monkeypatch.setattr(sources, "HELD_VALUES", 100_000)
    monkeypatch.setattr("recaffe.segmentation.prediction.admission.SAMPLE_SIDE", 100)
    assert predict(band_model, images, "--out", "out", "--window", 192, "--overlays") == 1
    assert "a.tif is a damaged" in capsys.readouterr().err
    assert pictures("out") == ["b.overlay.jpg", "b.tif"]


def test_the_decoders_remarks_do_not_reach_the_user(model, images, capfd):
    save(images / "profile.png", RGB, icc_profile=b"too short")
    write_geotiff(images / "printed.tif", np.dstack([RGB, RGB[..., 0]]), photometric="cmyk")
    path = save(images / "cut.bmp", RGB)
    path.write_bytes(path.read_bytes()[:5000])
    assert predict(model, images, "--out", "out") == 1
    assert capfd.readouterr().err.splitlines() == [
        "recaffe: error: 1 of 3 images could not be read; the others are done.",
        "  in/cut.bmp is a damaged or incomplete BMP file. Replace or remove it.",
    ]


def test_a_stack_gives_a_stack(band_model, images):
    pages = np.stack([VALUES, VALUES[::-1], VALUES[:, ::-1]])
    tifffile.imwrite(images / "a.tif", pages.transpose(0, 3, 1, 2), imagej=True, metadata={"axes": "ZCYX"})
    assert predict(band_model, images, "--out", "out", "--overlays") == 0
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), list(map(load(band_model).predict, pages)))
    assert cv2.imread("out/a.overlay.jpg").shape == (100, 140, 3)


def test_a_page_or_a_file_for_each_band_is_one_image(band_model, images):
    tifffile.imwrite(images / "pages.tif", VALUES.transpose(2, 0, 1))
    for band in range(5):
        save(images / f"case_007_{band:04}.png", VALUES[..., band])
    for number in range(2):
        tifffile.imwrite(images / f"whole_{number:04}.tif", VALUES, photometric="minisblack", planarconfig="contig")
    assert predict(band_model, images, "--out", "out") == 0
    assert pictures("out") == ["case_007.png", "pages.png", "whole_0000.png", "whole_0001.png"]
    for path in Path("out").glob("*.png"):
        np.testing.assert_array_equal(Image.open(path), load(band_model).predict(images / "case_007_0000.png"))


def test_a_missing_band_file_is_noticed(band_model, images, capsys):
    for band in 0, 1, 2, 3, 5:
        save(images / f"a_{band:04}.png", VALUES[..., 0])
    assert predict(band_model, images, "--out", "out") == 1
    assert "a_0000.png has 4 bands" in capsys.readouterr().err
    assert not Path("out").exists()


def test_only_an_earlier_prediction_is_overwritten(model, images, capsys):
    before = write_geotiff(images / "a.tif", RGB).read_bytes()
    for _ in range(2):
        assert predict(model, images, "--out", images / "out") == 0
    assert pictures(images / "out") == ["a.tif"]
    mask = write_geotiff(Path("masks/a.tif"), RGB[..., 0]).read_bytes()
    for out in images, "masks":
        assert predict(model, images / "a.tif", "--out", out) == 1
        assert "would be overwritten" in capsys.readouterr().err
    assert ((images / "a.tif").read_bytes(), Path("masks/a.tif").read_bytes()) == (before, mask)


@pytest.mark.parametrize("heights", [[1], [256, 256], [100, 700, 3]])
def test_a_tiff_holds_more_than_255_classes_from_strips_of_any_height(heights):
    labels = np.random.default_rng(0).integers(300, size=(sum(heights), 513), dtype=np.uint16)
    strips = np.vsplit(labels, np.cumsum(heights)[:-1])
    write_label_tiff(Path("a.tif"), [ArrayImage(labels)], [strips], [(1, 2, 3)] * 300, None)
    with tifffile.TiffFile("a.tif") as file:
        np.testing.assert_array_equal(file.asarray(), labels, strict=True)
        assert file.pages.first.nodata == 65535
