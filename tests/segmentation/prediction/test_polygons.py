"""`recaffe predict --polygons`."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
import torch
from PIL import Image
from pycocotools.coco import COCO
from rasterio import features, warp
from rasterio.control import GroundControlPoint

from recaffe.cli.main import main
from recaffe.data.dataset import Dataset
from recaffe.data.store.conversion import convert_dataset
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.prediction import coco
from recaffe.segmentation.prediction.outlines import signed_area
from recaffe.segmentation.prediction.segmenter import Segmenter
from tests.data.drawing import exif, save
from tests.data.geotiffs import PLACE, write_geotiff
from tests.segmentation import bands
from tests.segmentation.prediction.test_files import RGB, VALUES, WORLD_FILE, images, pictures  # noqa: F401
from tests.segmentation.prediction.test_segmenter import load, predict
from tests.workflow.workspaces import job_of

pytestmark = pytest.mark.filterwarnings("ignore:__array__")


def renamed(model, classes):
    folder = shutil.copytree(model, Path("renamed"))
    replace(ModelCard.read(folder), classes=classes).write(folder)
    return folder


def drawn(path, classes, rest):
    """By pycocotools, for each file name."""
    found, labels = COCO(path), {}
    for key, image in found.imgs.items():
        labels[image["file_name"]] = own = np.full((image["height"], image["width"]), rest)
        for annotation in found.imgToAnns[key]:
            inside = found.annToMask(annotation) > 0
            assert (own[inside] == rest).all() and annotation["area"] == inside.sum()
            own[inside] = classes.index(found.cats[annotation["category_id"]]["name"])
    return labels


def burnt(path, size, crs, transform):
    regions = json.loads(Path(path).read_text())["features"]
    shapes = [warp.transform_geom("EPSG:4326", crs, each["geometry"]) if crs else each["geometry"] for each in regions]
    labels = [each["properties"]["label"] for each in regions]
    return features.rasterize(zip(shapes, labels, strict=True), size, 255, transform=transform, dtype="uint8")


@pytest.fixture
def outlined(monkeypatch):
    """Makes any model predict all its classes, with holes, islands in them, specks and lines of one pixel."""

    def scores(self, image):
        rng, size = np.random.default_rng(image.shape), image.shape[1::-1]
        fields = np.stack([cv2.resize(rng.random((6, 6)), size, None, 0, 0, cv2.INTER_CUBIC) for _ in self.classes])
        fields += 2 * (rng.random(fields.shape) < 0.004)
        for label in 0, 1, 2, 3, 4:
            cv2.circle(fields[label], (30, 30), 25 - 5 * label, 5 + label, -1)
        cv2.line(fields[1], (0, 3), (69, 60), 20)
        return torch.from_numpy(fields)

    monkeypatch.setattr(Segmenter, "_averaged", scores)


@pytest.fixture
def photos(dataset):
    for number, (image, _) in zip(range(4), Dataset(dataset).splits["train"], strict=False):
        save(Path(f"in/day {number % 2}/{number // 2}.png"), image[:, : 70 + number, ::-1])
    return Path("in")


@pytest.mark.parametrize("first", ["background", "sky"])
def test_init_reads_the_polygons_back_as_the_predicted_masks(first, model, photos, outlined):
    model = renamed(model, classes := [first, "disc", "ring", "=été", "cross"])
    save(photos / "turned.jpg", cv2.imread(photos / "day 0/0.png")[::-1], exif=exif(6))
    assert predict(model, photos, "--out", "out", "--polygons") == 0
    assert main(["init", "next", "--images", "in", "--masks", "out/polygons.json", "--model", "tiny"]) == 0
    config = job_of(Path("next").resolve()).config.dataset
    Path("converted").mkdir()
    convert_dataset(replace(config, root=str(Path.cwd())), Path("converted"))
    converted, seen = Dataset(Path("converted")), []
    assert set(converted.classes) == set(classes)
    for split in converted.splits.values():
        for name, (_, labels) in zip(split.names, split, strict=True):
            seen.append(predicted := np.asarray(Image.open(f"out/{name}.png")))
            np.testing.assert_array_equal(np.array(converted.classes)[labels], np.array(classes)[predicted])
    assert len(seen) == 5 and len(np.unique(seen[0])) == 5


def test_the_file_has_only_what_both_tools_import(model, photos, outlined):
    assert predict(model, photos, "--out", "out", "--polygons") == 0
    content = json.loads(Path("out/polygons.json").read_text())
    assert [(each["id"], each["name"]) for each in content["categories"]] == [*enumerate(load(model).classes, 1)][1:]
    assert [each["id"] for each in content["annotations"]] == list(range(1, len(content["annotations"]) + 1))
    for annotation in content["annotations"]:
        [ring] = annotation["segmentation"]
        assert annotation["iscrowd"] == 0 and len(ring) >= 6
    labels = drawn("out/polygons.json", load(model).classes, 0)
    assert list(labels) == ["day 0/0.png", "day 0/1.png", "day 1/0.png", "day 1/1.png"]
    for name, own in labels.items():
        np.testing.assert_array_equal(own, Image.open(f"out/{name}"))


def test_a_scene_without_coordinates_is_traced_in_blocks_and_nodata_gets_no_polygon(band_model, monkeypatch):
    values = VALUES.copy()
    values[10:20, 30:45] = 0
    nodata = [(42113, "s", 0, "0", False)]
    tifffile.imwrite("in/a.tif", values, photometric="minisblack", planarconfig="contig", extratags=nodata)
    monkeypatch.setattr(coco, "WHOLE_PIXELS", 1000)
    monkeypatch.setattr(coco, "BLOCK", 32)
    assert predict(band_model, "in", "--out", "out", "--polygons") == 0
    labels = drawn("out/polygons.json", ["ground", "crop"], 255)["a.tif"]
    np.testing.assert_array_equal(labels, tifffile.imread("out/a.tif"))
    assert (labels == 255).sum() == 150


def test_later_runs_add_their_polygons_and_take_outdated_ones_away(model, photos):
    def names():
        return [image["file_name"] for image in json.loads(Path("out/polygons.json").read_text())["images"]]

    for name in "0.png", "1.png":
        assert predict(model, photos / "day 0" / name, "--out", "out", "--polygons") == 0
    assert names() == ["0.png", "1.png"]
    assert predict(model, photos / "day 1/0.png", "--out", "out") == 0
    assert names() == ["1.png"]
    assert predict(model, photos / "day 1", "--out", "out") == 0
    assert pictures("out") == ["0.png", "1.png"]


@pytest.mark.parametrize("name", ["polygons.json", "a.geojson"])
def test_corrected_polygons_are_never_overwritten_or_removed(name, model, capsys):
    save(Path("in/b.png"), RGB)
    write_geotiff(Path("in/a.tif"), RGB)
    for _ in range(2):
        assert predict(model, "in", "--out", "out", "--polygons") == 0
    Path("out", name).write_text(edited := Path("out", name).read_text() + " ")
    assert predict(model, "in", "--out", "out", "--polygons") == 1
    assert f"{name} was edited" in capsys.readouterr().err
    assert predict(model, "in", "--out", "out") == 0
    assert (pictures("out"), Path("out", name).read_text()) == (sorted(["a.tif", "b.png", name]), edited)


@pytest.mark.parametrize(
    "place",
    [
        PLACE,
        PLACE | {"transform": rasterio.Affine(0.4, 0.3, 500_000, 0.3, -0.4, 4_600_000)},
        PLACE | {"transform": rasterio.Affine(0.5, 0, 500_000, 0, 0.5, 4_600_000)},
        {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-7, 0, 8, 0, -1e-7, 47)},
        {"crs": "EPSG:32660", "transform": rasterio.Affine(10, 0, 833_600, 0, -10, 1000)},
    ],
    ids=["plain", "rotated", "south up", "a centimetre in degrees", "antimeridian"],
)
def test_geojson_is_in_degrees_and_burns_back_to_the_labels(place, band_model, capfd):
    values = VALUES.copy()
    values[3::6, 3::6] = 0
    write_geotiff(Path("in/a.tif"), values, nodata=0, **place)
    assert predict(band_model, "in", "--out", "out", "--polygons") == 0
    assert (pictures("out"), capfd.readouterr().err) == (["a.geojson", "a.tif"], "")
    labels = tifffile.imread("out/a.tif")
    np.testing.assert_array_equal(burnt("out/a.geojson", labels.shape, **place), labels)
    pixels, holes = {"ground": 0, "crop": 0}, 0
    for feature in json.loads(Path("out/a.geojson").read_text())["features"]:
        pixels[feature["properties"]["class"]] += feature["properties"]["pixels"]
        shape = feature["geometry"]
        for outer, *inner in [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]:
            assert signed_area(np.array(outer)) > 0 and np.ptp(outer, axis=0).max() < 1
            assert all(signed_area(np.array(ring)) < 0 for ring in inner)
            holes += len(inner)
    assert holes and list(pixels.values()) == np.bincount(labels.ravel())[:2].tolist()


def test_long_edges_follow_the_curve_of_the_earth(band_model):
    wide = PLACE["transform"] @ rasterio.Affine.scale(60)
    write_geotiff(Path("in/a.tif"), np.full((4, 3000, 5), 1200, np.uint16), transform=wide)
    assert predict(band_model, "in", "--out", "out", "--polygons") == 0
    for feature in json.loads(Path("out/a.geojson").read_text())["features"]:
        ring = np.array(feature["geometry"]["coordinates"][0])
        middles = warp.transform("EPSG:4326", PLACE["crs"], *((ring[1:] + ring[:-1]) / 2).T)
        rows = (~wide @ tuple(np.array(middles)))[1]
        assert np.abs(rows * 2 - np.round(rows * 2)).max() < 0.3 and rows.min() > -0.15


def test_control_points_place_the_polygons_and_background_gets_none(band_model):
    corners = [(0, 0), (0, 70), (50, 0), (50, 70)]
    points = [GroundControlPoint(row, column, *PLACE["transform"] @ (column, row)) for row, column in corners]
    write_geotiff(Path("in/a.tif"), VALUES, transform=None, gcps=points)
    assert predict(renamed(band_model, ["background", "crop"]), "in", "--out", "out", "--polygons") == 0
    labels = tifffile.imread("out/a.tif")
    np.testing.assert_array_equal(burnt("out/a.geojson", labels.shape, **PLACE), np.where(labels, labels, 255))


def test_without_a_projection_geojson_keeps_the_images_units(band_model):
    tifffile.imwrite("in/a.tif", VALUES, photometric="minisblack", planarconfig="contig")
    Path("in/a.tfw").write_text(WORLD_FILE)
    assert predict(band_model, "in", "--out", "out", "--polygons") == 0
    assert json.loads(Path("out/a.geojson").read_text())["crs"] is None
    labels = tifffile.imread("out/a.tif")
    np.testing.assert_array_equal(burnt("out/a.geojson", labels.shape, None, PLACE["transform"]), labels)


def test_coordinates_that_lie_off_the_earth_are_named_and_the_others_are_done(band_model, capfd):
    write_geotiff(Path("in/a.tif"), VALUES, transform=rasterio.Affine(1, 0, 1e12, 0, -1, 1e12))
    write_geotiff(Path("in/b.tif"), VALUES)
    assert predict(band_model, "in", "--out", "out", "--polygons") == 1
    assert "a.tif has coordinates that give no longitude" in capfd.readouterr().err
    assert pictures("out") == ["a.tif", "b.geojson", "b.tif"]


@pytest.mark.parametrize("fault", ["page of a stack", "`geo` extra", "UTF-8"])
def test_what_polygons_cannot_do_is_refused_before_predicting(fault, band_model, monkeypatch, capsys):
    write_geotiff(Path("in/a.tif"), VALUES)
    if "geo" in fault:
        monkeypatch.setitem(sys.modules, "rasterio", None)
    elif "UTF" in fault:
        Path("in/a.tif").rename(os.fsdecode(b"in/\xff.tif"))
        monkeypatch.setattr(sys, "stderr", sys.stdout)  # Which escapes such a name, as a real stderr does.
    else:
        tifffile.imwrite("in/b.tif", [bands.scene(0)[0]] * 2, photometric="minisblack", planarconfig="contig")
    assert predict(band_model, "in", "--out", "out", "--polygons") == 1
    assert fault in "".join(capsys.readouterr())
    assert not Path("out").exists()
