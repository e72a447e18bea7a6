import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf
from scipy.io import savemat

from recaffe.data import parallel
from recaffe.data.config import ClassConfig, DatasetConfig, ShapesConfig
from recaffe.data.dataset import Dataset
from recaffe.data.images import read_image
from recaffe.data.overlays import voc_colour
from recaffe.data.sources import layouts
from recaffe.data.sources.layouts import source_files
from recaffe.data.store.conversion import convert_dataset
from recaffe.data.store.mean import write_dataset_mean
from recaffe.errors import ConfigError, DataError
from recaffe.formats import datum
from recaffe.formats.blobs import read_blob
from recaffe.formats.database import open_database
from recaffe.formats.files import read_json
from tests.data.drawing import exif, image_of, label_of, save, with_palette

PRESETS = Path(__file__).parents[3] / "conf" / "dataset"
SHAPES = DatasetConfig(shapes=ShapesConfig(train_images=6, val_images=2))


def preset(*names, **values):
    layers = [OmegaConf.load(PRESETS / f"{name}.yaml") for name in names]
    for layer in layers:
        layer.pop("defaults", None)
    paths = {key: str(value) for key, value in values.items()}
    return OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(DatasetConfig), *layers, paths))


def converted(config, out):
    out.mkdir()
    convert_dataset(config, out)
    return Dataset(out)


@pytest.fixture
def camvid(tmp_path):
    for seed, name in enumerate(["train/a", "train/b", "val/c", "test/d"]):
        label = label_of(seed)
        label[0] = 11
        save(tmp_path / "raw" / f"{name}.png", image_of(label, seed))
        save(tmp_path / "raw" / f"{name.replace('/', 'annot/')}.png", label)
    return preset("camvid", root=tmp_path / "raw")


def write_voc(root, ids):
    for seed, name in enumerate(ids):
        label = label_of(seed) * 10
        label[0] = 255
        save(root / "JPEGImages" / f"{name}.jpg", image_of(label, seed))
        save(root / "SegmentationClass" / f"{name}.png", with_palette(label, [voc_colour(i) for i in range(256)]))
    return label


def test_conversion_gives_the_same_bytes_with_any_number_of_workers(tmp_path, monkeypatch):
    def files(workers):
        monkeypatch.setattr(parallel, "worker_count", lambda: workers)
        folder = converted(SHAPES, tmp_path / str(workers)).folder
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    assert files(1) == files(5)


def test_counts_equal_a_naive_count(tmp_path):
    split = converted(SHAPES, tmp_path / "out").splits["train"]
    labels = [split[index][1] for index in range(len(split))]
    assert len({label.shape for label in labels}) > 1
    assert split.class_pixels == [sum(int((label == c).sum()) for label in labels) for c in range(5)]
    assert split.images_with == [[i for i, label in enumerate(labels) if c in label] for c in range(5)]
    assert split.ignored_pixels == sum((label == 255).sum() for label in labels) > 0


def test_camvid_keeps_its_files_bytes_and_ignores_11(tmp_path, camvid):
    dataset = converted(camvid, tmp_path / "out")
    assert {name: split.names for name, split in dataset.splits.items()} == {
        "train": ["a", "b"],
        "val": ["c"],
        "test": ["d"],
    }
    record = datum.parse(open_database(tmp_path / "out/val/images")[0])
    assert record.data == (tmp_path / "raw/val/c.png").read_bytes()
    label = dataset.splits["val"][0][1]
    assert (label[0] == 255).all()
    np.testing.assert_array_equal(label[1:], label_of(2)[1:])
    assert len(source_files(camvid)) == 8


@pytest.mark.parametrize("kind", ["grey", "16 bits", "alpha", "turned"])
def test_a_stored_image_is_what_prediction_would_read(tmp_path, camvid, kind):
    image = image_of(label_of(0))
    pictures = {"grey": image[..., 0], "16 bits": image[..., 0] * np.uint16(400), "alpha": image[..., [0, 1, 2, 0]]}
    path = save(
        tmp_path / "raw/train/a.png", pictures.get(kind, np.rot90(image)), exif=exif(1 if kind in pictures else 6)
    )
    stored, _ = converted(camvid, tmp_path / "out").splits["train"][0]
    np.testing.assert_array_equal(stored, read_image(path), strict=True)
    assert stored.shape == (48, 72, 3)


def test_voc_follows_its_lists(tmp_path):
    label = write_voc(tmp_path, ["unlisted", "a", "b"])
    (tmp_path / "ImageSets/Segmentation").mkdir(parents=True)
    (tmp_path / "ImageSets/Segmentation/train.txt").write_text("a\n")
    (tmp_path / "ImageSets/Segmentation/val.txt").write_text("b\n")
    dataset = converted(preset("voc", root=tmp_path), tmp_path / "out")
    assert (len(dataset.classes), dataset.palette[15], dataset.splits["train"].names) == (21, (192, 128, 128), ["a"])
    np.testing.assert_array_equal(dataset.splits["val"][0][1], label)


def test_sbd_trains_on_mat_files_and_scores_on_seg11valid(tmp_path, monkeypatch):
    ids = layouts.SEG11VALID.read_text().split()
    assert len(set(ids)) == 736
    monkeypatch.setattr(layouts, "SEG11VALID", tmp_path / "few.txt")
    layouts.SEG11VALID.write_text("\n".join(ids[:2]))
    write_voc(tmp_path / "voc", ids[:3])
    save(tmp_path / "sbd/img/x.jpg", image_of(label_of(1)))
    (tmp_path / "sbd/cls").mkdir()
    savemat(tmp_path / "sbd/cls/x.mat", {"GTcls": {"Segmentation": label_of(1), "CategoriesPresent": [1, 2]}})
    (tmp_path / "sbd/train.txt").write_text("x\n")
    dataset = converted(preset("voc", "sbd", root=tmp_path / "sbd", voc_root=tmp_path / "voc"), tmp_path / "out")
    assert dataset.splits["val"].names == ids[:2]
    np.testing.assert_array_equal(dataset.splits["train"][0][1], label_of(1))


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_split_that_is_wholly_ignored_is_refused(camvid, split, tmp_path):
    for mask in Path(camvid.root, f"{split}annot").iterdir():
        save(mask, np.full_like(label_of(0), 11))
    with pytest.raises(DataError, match=f"Every pixel of the {split} masks"):
        converted(camvid, tmp_path / "out")


@pytest.mark.parametrize("names", [["camvid"], ["voc"], ["voc", "sbd"]])
def test_a_missing_dataset_says_where_to_get_it_and_where_to_put_it(tmp_path, names):
    with pytest.raises(DataError, match=r"http.* to .*nowhere\."):
        source_files(preset(*names, root=tmp_path / "nowhere"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, r"b\.png has no mask"),
        (lambda path: save(path, label_of(0)[:40]), r"is 72×48, but its mask .*b\.png is 72×40"),
        (lambda path: save(path, label_of(0) * 20), r"b\.png: no class has the value 20, 40"),
        (lambda path: path.write_bytes(path.read_bytes()[:90]), r"b\.png is a damaged"),
        (lambda path: path.write_text("<html>"), r"b\.png is not a readable image"),
    ],
)
def test_a_bad_mask_is_named(tmp_path, camvid, spoil, message):
    spoil(tmp_path / "raw/trainannot/b.png")
    with pytest.raises(DataError, match=message):
        converted(camvid, tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layout": "camvd"}, 'Did you mean "camvid"'),
        ({"ignore": [3]}, "two meanings"),
        ({"ignore": [None]}, "in quotes"),
        ({"classes": [ClassConfig("a", [0]), ClassConfig("a", [1])]}, '"a" 2 times'),
        ({"classes": [ClassConfig("a", [0]), ClassConfig("b", [1], "red")]}, "#rrggbb"),
    ],
)
def test_a_bad_class_table_is_refused(tmp_path, camvid, change, message):
    with pytest.raises(ConfigError, match=message):
        converted(replace(camvid, **change), tmp_path / "out")


def test_the_audit_finds_missing_classes_and_an_image_in_two_splits(tmp_path, camvid):
    save(tmp_path / "raw/val/c.png", image_of(label_of(0)), compress_level=1)
    save(tmp_path / "raw/train/a.png", image_of(label_of(0)), compress_level=9)
    audit = (converted(camvid, tmp_path / "out").folder / "audit.txt").read_text()
    assert "a (train) = c (val)" in audit
    assert "missing from train, and so not learned: road, " in audit
    assert read_image(tmp_path / "out/audit.png").std() > 10


def test_the_mean_is_of_the_training_split(tmp_path, camvid):
    converted(camvid, tmp_path / "out")
    write_dataset_mean(tmp_path / "out", tmp_path)
    expected = np.mean([read_image(tmp_path / f"raw/train/{name}.png") for name in "ab"], axis=0)
    np.testing.assert_array_equal(read_blob(tmp_path / "mean.binaryproto")[0], expected.transpose(2, 0, 1))
    assert read_json(tmp_path / "mean.json")["channel_means"] == pytest.approx(expected.mean(axis=(0, 1)), rel=1e-12)


def test_images_of_several_sizes_give_only_channel_means(tmp_path):
    split = converted(SHAPES, tmp_path / "out").splits["train"]
    write_dataset_mean(tmp_path / "out", tmp_path)
    pixels = np.concatenate([split[index][0].reshape(-1, 3) for index in range(len(split))])
    assert read_json(tmp_path / "mean.json")["channel_means"] == pytest.approx(pixels.mean(axis=0), rel=1e-12)
    assert not (tmp_path / "mean.binaryproto").exists()


def test_conversion_and_the_mean_load_no_torch():
    modules = "recaffe.data.store.conversion, recaffe.cli.convert_imageset, recaffe.cli.inspect"
    check = f"import sys, recaffe.cli.compute_image_mean; assert 'cv2' not in sys.modules; import {modules}"
    subprocess.run([sys.executable, "-c", f"{check}; assert 'torch' not in sys.modules"], check=True)


def test_caffe_reads_the_databases_and_the_mean(tmp_path, camvid, real_caffe):
    image, label = converted(camvid, tmp_path / "out").splits["train"][0]
    write_dataset_mean(tmp_path / "out", tmp_path)
    (tmp_path / "net.prototxt").write_text("""
        layer { name: "i" type: "Data" top: "i" transform_param { mean_file: "mean.binaryproto" }
                data_param { source: "out/train/images" backend: LMDB batch_size: 1 } }
        layer { name: "l" type: "Data" top: "l" data_param { source: "out/train/labels" backend: LMDB batch_size: 1 } }
    """)
    script = "import caffe, numpy; net = caffe.Net('net.prototxt', caffe.TEST); numpy.savez('tops', **net.forward())"
    subprocess.run([real_caffe / "bin/python", "-c", script], cwd=tmp_path, check=True, capture_output=True)
    tops = np.load(tmp_path / "tops.npz")
    np.testing.assert_array_equal(tops["i"], image.transpose(2, 0, 1) - read_blob(tmp_path / "mean.binaryproto"))
    np.testing.assert_array_equal(tops["l"][0, 0], label)
