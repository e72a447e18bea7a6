"""Small files that ask for gigabytes are refused before any is allocated."""

import os
import struct
import zlib
from pathlib import Path

import h5py
import pytest

from recaffe.cli.main import main
from tests.cli.project import DATA_LAYERS, convert, little_memory, refusal, write_files  # noqa: F401
from tests.data.drawing import write_json
from tests.pycaffe.workspace import workspace  # noqa: F401

TIME = "time -iterations 1 -model"


@pytest.fixture(autouse=True)
def files(workspace):  # noqa: F811
    write_files()
    assert main(f"{TIME} listed.prototxt".split()) == 0  # Libraries are loaded before memory is capped.


@pytest.fixture
def quick_refusal(refusal):  # noqa: F811
    def run(use):
        with little_memory():
            return refusal(use)

    return run


@pytest.mark.parametrize("file", ["images/first.jpg", "masks/first.png"])
def test_image_pixels(file, quick_refusal):
    png = Path("masks/first.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png[24:29]
    Path(file).write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    for use in convert, "init out --images images --masks masks":
        assert "500,000,000 pixels" in quick_refusal(use)


def test_an_annotations_size(quick_refusal):
    write_json(Path("outlines/first.json"), {"shapes": [], "imageHeight": 20_000, "imageWidth": 20_000})
    assert "its image is 72×48" in quick_refusal("inspect --images images --masks outlines")


def test_the_size_of_a_record(quick_refusal):
    assert "2 GB" in quick_refusal("convert_imageset --resize_width 50000 --resize_height 50000 . list.txt out")


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ('type: "Input" input_param { shape { dim: [65536, 65536] } }', "2,147,483,647 values"),
        ('type: "Parameter" parameter_param { shape { dim: [65536, 65536] } }', "2,147,483,647 values"),
        (DATA_LAYERS["listed"].replace("batch_size: 2", "batch_size: 2000000"), "2,147,483,647 values"),
        (DATA_LAYERS["listed"].replace("batch", "new_height: 50000 new_width: 50000 batch"), "2 GB"),
        (DATA_LAYERS["windowed"].replace("crop_size: 4", "crop_size: 50000"), "2,147,483,647 values"),
        ("a {" * 100_000, "nested over 100 deep"),
    ],
    ids=["input", "weights", "batch", "resize", "crop", "nesting"],
)
def test_what_a_prototxt_asks_for(layer, message, quick_refusal):
    Path("large.prototxt").write_text(f'layer {{ name: "data" top: "data" {layer} }}')
    assert message in quick_refusal(f"{TIME} large.prototxt")


def test_an_hdf5_dataset(quick_refusal):
    with h5py.File("samples.h5", "w") as file:
        file.create_dataset("data", (2**16, 2**16), "f4")
    assert "2,147,483,647 values" in quick_refusal(f"{TIME} hdf5.prototxt")


@pytest.mark.parametrize(
    ("file", "use", "message"),
    [
        ("start.caffemodel", "inspect start.caffemodel", "over 2 GB"),
        ("start.caffemodel", f"{TIME} start.caffemodel", "over 2 GB"),
        ("start.solverstate", "train -solver solver.prototxt -snapshot start.solverstate", "over 2 GB"),
        ("net.prototxt", f"{TIME} net.prototxt", "over 64 MB"),
    ],
)
def test_the_size_of_a_file(file, use, message, quick_refusal):
    if file.endswith(".prototxt"):
        Path(file).write_text("# A comment.\n" * 1000)
    os.truncate(file, 2**31)
    assert message in quick_refusal(use)
    Path(file).unlink()
