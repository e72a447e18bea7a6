"""With compute_image_mean, which reads what it writes."""

import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from recaffe.cli.main import main
from recaffe.formats import datum
from recaffe.formats.blobs import read_blob
from recaffe.formats.database import open_database, write_database
from tests.data.drawing import exif, save

IMAGES = np.random.default_rng(0).integers(256, size=(3, 20, 30, 3), dtype=np.uint8)
NAMES = ["a.png", "sub/b c.png", "é.png"]
LIST = "a.png 0\nsub/b c.png 7\né.png -3\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GLOG_minloglevel", raising=False)
    for name, image in zip(NAMES, IMAGES, strict=True):
        save(Path("root", name), image[..., ::-1])


def convert(text=LIST, flags="", root="root/", out="db"):
    Path("list.txt").write_bytes(text.encode())
    return main(["convert_imageset", *flags.split(), root, "list.txt", out])


def content(path="db"):
    records = open_database(path)
    return dict(zip(records.keys, records, strict=True))


def arrays(path="db"):
    return [datum.decode(record)[0] for record in open_database(path)]


def refused(status, capsys):
    assert status == 1
    assert {path.name for path in Path().iterdir()} <= {"root", "list.txt"}
    return capsys.readouterr().err


def test_records_are_planar_bgr_under_numbered_keys():
    assert convert() == 0
    assert list(content()) == [f"{index:08d}_{name}".encode() for index, name in enumerate(NAMES)]
    assert (
        content()[b"00000000_a.png"]
        == b"\x08\x03\x10\x14\x18\x1e\x22\x88\x0e" + IMAGES[0].transpose(2, 0, 1).tobytes() + b"\x28\x00\x38\x00"
    )
    assert [datum.decode(record)[1] for record in content().values()] == [0, 7, -3]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--gray",
        "-resize_width 13 -resize_height=41",
        "-gray -resize_width=15 -resize_height=10",
        "--encoded",
        "--backend=leveldb",
    ],
)
def test_records_and_the_mean_equal_caffes(real_caffe, flags):
    backend = ["--backend=leveldb"] if "leveldb" in flags and pytest.importorskip("plyvel") else []
    assert convert(flags=flags) == main(["compute_image_mean", "db", "ours"]) == 0
    for command in (
        ["convert_imageset", *flags.split(), "root/", "list.txt", "caffe"],
        ["compute_image_mean", *backend, "caffe", "theirs"],
        ["compute_image_mean", *backend, "db", "theirs from ours"],
    ):
        subprocess.run(
            [real_caffe / "bin" / command[0], "--logtostderr", *command[1:]], check=True, capture_output=True
        )
    assert content() == content("caffe")
    assert Path("ours").read_bytes() == Path("theirs").read_bytes() == Path("theirs from ours").read_bytes()


def test_fault_1_lists_work_as_people_save_them():
    convert(out="clean")
    assert convert('\ufeffa.png\t0 \r\n\r\n  "sub/b c.png"   7.0\r\né.png \t-3', root="root") == 0
    assert content() == content("clean")


def test_fault_1_every_unreadable_image_is_listed(capsys):
    message = refused(convert("x.png 1\na.png 1\n\ny.png 1\n"), capsys)
    assert "list.txt:1: root/x.png" in message and "list.txt:4: root/y.png" in message


def test_fault_1_skipping_leaves_gaps_but_never_an_empty_database(capsys):
    assert "Check the root" in refused(convert(flags="--skip_unreadable", root="wrong/"), capsys)
    assert "empty" in refused(convert("\n"), capsys)
    assert "absent.txt" in refused(main(["convert_imageset", "root/", "absent.txt", "db"]), capsys)
    assert convert("x.png 1\na.png 1\n", "--skip_unreadable") == 0
    assert list(content()) == [b"00000001_a.png"]


@pytest.mark.parametrize(
    "line", ["a.png", "a.png cat", "a.png 2.9", "a.png nan", "a.png 1e999", "a.png 4294967296", "12"]
)
def test_fault_2_a_bad_label_is_an_error(capsys, line):
    assert "list.txt:2:" in refused(convert(f"a.png 1\n{line}\n"), capsys)


def test_fault_2_half_a_jpeg_is_an_error(capsys):
    path = save(Path("root/half.jpg"), IMAGES[0], quality=100)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "half.jpg is a damaged" in refused(convert("half.jpg 0", "--encoded"), capsys)


@pytest.mark.parametrize("flags", ["", "--encoded"])
def test_fault_2_deep_images_become_floats(flags):
    save(Path("root/deep.png"), np.array([[1, 65535]], np.uint16))
    convert("deep.png 0", f"--gray {flags}")
    np.testing.assert_array_equal(arrays()[0], np.float32([[[1 / 257, 255]]]))


def test_fault_2_one_resize_flag_is_an_error(capsys):
    assert "--resize_height" in refused(convert(flags="--resize_width=8"), capsys)


@pytest.mark.parametrize("flags", ["", "--gray"])
def test_fault_3_encoded_records_have_the_pixels_of_raw_ones(flags):
    save(Path("root/turned.jpg"), IMAGES[0], exif=exif(6))
    save(Path("root/grey.jpg"), IMAGES[0, ..., 0])
    save(Path("root/alpha.png"), IMAGES[0][..., [0, 1, 2, 2]])
    save(Path("root/keyed.png"), IMAGES[0], transparency=(1, 2, 3))
    text = "a.png 0\nturned.jpg 0\ngrey.jpg 0\nalpha.png 0\nkeyed.png 0"
    assert convert(text, flags, out="raw") == convert(text, f"--encoded {flags}") == 0
    for raw, encoded in zip(arrays("raw"), arrays(), strict=True):
        np.testing.assert_array_equal(encoded, raw, strict=True)


def test_fault_3_a_jpeg_is_not_compressed_again():
    source = save(Path("root/a.JPEG"), IMAGES[0], quality=60).read_bytes()
    convert("a.JPEG 0\na.png 0", "--encode_type=jpg")
    kept, made = (datum.parse(record).data for record in content().values())
    assert kept == source
    assert made == cv2.imencode(".jpg", IMAGES[0], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def test_fault_4_sizes_are_checked_by_shape(capsys):
    save(Path("root/tall.png"), IMAGES[0].swapaxes(0, 1))
    assert "tall.png is 20×30, but the first image is 30×20" in refused(
        convert("a.png 0\ntall.png 0", "--check_size"), capsys
    )
    assert convert(flags="--check_size --encoded", out="same") == convert("a.png 0\ntall.png 0") == 0
    assert main(["compute_image_mean", "db", "mean"]) == 1
    assert "is 3×30×20, but the first is 3×20×30" in capsys.readouterr().err
    assert not Path("mean").exists()


def test_fault_5_the_mean_does_not_drift(capsys):
    record = datum.from_array(np.uint8([[[255, 101]]])).SerializeToString()
    with write_database(Path("many")) as writer:
        for index in range(70_000):  # The first sum passes 2^24, where float32 stops being exact.
            writer.put(f"{index:08d}", record)
    with write_database(Path("large")) as writer:
        writer.put("0", datum.raw_record(np.full((1024, 1024), 101, np.uint8)))
    assert main(["compute_image_mean", "many", "mean"]) == main(["compute_image_mean", "large"]) == 0
    assert read_blob("mean").tolist() == [[[[255, 101]]]]
    assert capsys.readouterr().err.endswith("mean_value channel [0]: 101\n")


def test_the_mean_takes_raw_encoded_and_float_records_together():
    with write_database(Path("db")) as writer:
        writer.put("0", datum.raw_record(IMAGES[0]))
        writer.put("1", datum.raw_record(IMAGES[1] / np.float32(4)))
        writer.put("2", datum.encoded_record(Path("root/é.png").read_bytes()))
        writer.put("3", datum.raw_record(IMAGES[0]))
    main(["compute_image_mean", "db", "mean"])
    expected = (2.0 * IMAGES[0] + IMAGES[1] / 4 + IMAGES[2]) / 4
    np.testing.assert_array_equal(read_blob("mean")[0], expected.transpose(2, 0, 1))


def test_an_empty_database_has_no_mean(capsys):
    with write_database(Path("db")):
        pass
    assert main(["compute_image_mean", "db"]) == 1
    assert "no records" in capsys.readouterr().err


def test_shuffling_follows_the_seed_and_keeps_both_databases_aligned():
    text = "".join(f"{NAMES[index % 3]} {index % 3} {index / 4}\n" for index in range(12))
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert convert(text, f"--shuffle --seed={seed} --label_db={name}-labels", out=name) == 0
    assert content("a-labels") == content("b-labels") != content("c-labels")
    assert list(content("a")) == list(content("a-labels"))
    labels = np.array(arrays("a-labels"))
    assert sorted(labels[:, 1, 0, 0]) == [index / 4 for index in range(12)]
    np.testing.assert_array_equal(arrays("a"), IMAGES[labels[:, 0, 0, 0].astype(int)].transpose(0, 3, 1, 2))


def test_an_existing_database_is_left_alone(capsys):
    convert()
    before = content()
    assert convert("a.png 5") == 1
    assert "exists already" in capsys.readouterr().err
    assert content() == before
