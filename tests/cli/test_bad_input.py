"""Every reader against every kind of bad file and bad output: one message that names it, and nothing left behind."""

import random
from pathlib import Path

import numpy as np
import pytest

import recaffe as caffe
from recaffe.cli.main import main
from recaffe.data.store.mean import write_dataset_mean
from recaffe.formats.files import output_folder
from tests.cli.project import convert, full_disk, refusal, write_files  # noqa: F401
from tests.pycaffe.project import write_project
from tests.pycaffe.workspace import workspace  # noqa: F401

TRAIN = "train -solver solver.prototxt"
TEST = "test -model net.prototxt -weights start.caffemodel"
EXTRACT = "extract_features start.caffemodel net.prototxt"
CONVERT = "convert_imageset . list.txt"
PAIRS = "--images images --masks masks"


@pytest.fixture(autouse=True)
def files(workspace):  # noqa: F811
    write_files()


def net():
    return caffe.Net("net.prototxt", caffe.TEST, weights="start.caffemodel")


def solver():
    caffe.get_solver("solver.prototxt").solve("start.solverstate")


def classifier():
    caffe.Classifier("net.prototxt", "start.caffemodel")


def load_image():
    caffe.io.load_image("images/first.jpg")


def mean():
    with output_folder("mean") as folder:
        write_dataset_mean(Path("out"), folder)


def timing(name):
    return f"time -model {name}.prototxt -iterations 1"


READERS = {
    "solver.prototxt": [TRAIN, solver],
    "net.prototxt": [TRAIN, TEST, timing("net"), f"{EXTRACT} hidden out 1 lmdb", "inspect net.prototxt", net],
    "start.caffemodel": [
        f"{TRAIN} -weights start.caffemodel",
        TEST,
        f"{EXTRACT} hidden out 1 lmdb",
        "inspect start.caffemodel",
        net,
        solver,
        classifier,
    ],
    "start.caffemodel.h5": [f"{TEST}.h5"],
    "start.solverstate": [f"{TRAIN} -snapshot start.solverstate", solver],
    "db/data.mdb": [TRAIN, TEST, "compute_image_mean db out", "inspect db/data.mdb", net],
    "mean.binaryproto": [timing("centred"), "inspect mean.binaryproto"],
    "list.txt": [f"{CONVERT} out", timing("listed")],
    "files.txt": [timing("hdf5")],
    "samples.h5": [timing("hdf5")],
    "windows.txt": [timing("windowed")],
    "val.txt": [convert],
    "images/first.jpg": [f"{CONVERT} out", timing("listed"), timing("windowed"), convert, load_image],
    "masks/first.png": [f"init out {PAIRS}", convert],
}


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


DAMAGE = {
    "missing": Path.unlink,
    "a folder": lambda path: path.unlink() or path.mkdir(),
    "empty": rewrite(lambda content: b""),
    "cut": rewrite(lambda content: content[: len(content) // 2 + 1]),
    "zeros": rewrite(lambda content: bytes(len(content))),
    "noise": rewrite(lambda content: random.Random(0).randbytes(len(content))),
    "lfs": rewrite(lambda content: b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"),
    "html": rewrite(lambda content: b"<!DOCTYPE html><html>" + b"<p>404" * 30_000),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", READERS)
def test_a_bad_file_is_named(file, damage, refusal):  # noqa: F811
    DAMAGE[damage](Path(file))
    name = {"db/data.mdb": "db"}.get(file, Path(file).stem)
    for use in READERS[file]:
        assert name in refusal(use), use


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_mean_stage_names_a_bad_database(damage, refusal):  # noqa: F811
    convert()
    DAMAGE[damage](Path("out/train/images/data.mdb"))
    assert "out/train/images" in refusal(mean)


@pytest.mark.parametrize("content", [b"print 'hello'\n", b"<html>", b"\x00\xff"])
def test_a_script_that_is_not_python_3_is_named(content, refusal):  # noqa: F811
    Path("script.py").write_bytes(content)
    assert "script.py is" in refusal("run script.py")


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (f"{CONVERT} list.txt/out", "Cannot write list.txt/out"),
        (f"{CONVERT} out --label_db out/labels", "a folder of its own"),
        (f"{CONVERT} out --encode_type pgm", "a .pgm file cannot hold"),
        (f"{EXTRACT} hidden,score out,out/score 1 lmdb", "a folder of its own"),
        (f"{EXTRACT} hidden,score out,list.txt/out 1 lmdb", "Cannot write list.txt/out"),
        ("compute_image_mean db list.txt/out", "Cannot write list.txt/out"),
        ("compute_image_mean db db/data.mdb", "lies in the database"),
        (f"inspect {PAIRS} --sheet masks/first.png", "Give a new file"),
        (f"inspect {PAIRS} --sheet list.txt/out.png", "Cannot write list.txt/out.png"),
        (f"init list.txt/out {PAIRS}", "list.txt"),
        (lambda: net().save("list.txt/out"), "Cannot write list.txt/out"),
        (lambda: net().save_hdf5("images"), "Cannot write images"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused(use, message, refusal):  # noqa: F811
    assert message in refusal(use)


@pytest.mark.parametrize(
    "use",
    [
        f"{CONVERT} out --label_db labels",
        f"{EXTRACT} hidden,score out,scores 1 lmdb",
        "compute_image_mean db mean.binaryproto",
        convert,
        lambda: net().save("start.caffemodel"),
        lambda: net().save_hdf5("start.caffemodel.h5"),
    ],
)
def test_a_full_disk_leaves_earlier_files_and_nothing_else(use, refusal):  # noqa: F811
    with full_disk(16):
        assert "free space" in refusal(use)


def test_a_disk_that_fills_during_conversion_leaves_nothing(refusal):  # noqa: F811
    with full_disk(9000):  # A database begins with two pages of 4096 bytes.
        for use in f"{CONVERT} out", f"{EXTRACT} hidden out 1 lmdb", convert:
            assert "free space" in refusal(use)


@pytest.mark.parametrize(("form", "suffix"), [("BINARYPROTO", ""), ("HDF5", ".h5")])
def test_a_snapshot_on_a_full_disk_leaves_the_one_before_to_resume_from(form, suffix, refusal):  # noqa: F811
    write_project(max_iter=2, snapshot_format=form)
    assert main(TRAIN.split()) == 0
    write_project(max_iter=4, snapshot_format=form)
    resume = f"{TRAIN} -snapshot small_iter_2.solverstate{suffix}"
    with full_disk(100):
        assert "free space" in refusal(resume)
    assert main(resume.split()) == 0


def transformer():
    made = caffe.io.Transformer({"data": (1, 3, 4, 4)})
    made.set_transpose("data", (2, 0, 1))
    made.set_channel_swap("data", (2, 1, 0))
    return made


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: transformer().preprocess("data", np.zeros((4, 4, 1))), "the input's channels"),
        (lambda: transformer().preprocess("data", np.zeros((4, 4))), "the input's channels"),
        (lambda: transformer().preprocess("data", np.zeros((9, 9))), "image[..., None]"),
        (lambda: caffe.io.blobprotovector_str_to_arraylist(b"<html>"), "not a BlobProtoVector"),
    ],
)
def test_arrays_that_do_not_fit_raise_our_errors(use, message, refusal):  # noqa: F811
    assert message in refusal(use)
