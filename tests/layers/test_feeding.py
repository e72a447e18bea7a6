"""The data layers' order, randomness and refusals. Their values are compared with Caffe's in tests/parity."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from recaffe.errors import DataError, FormatError, NetError
from recaffe.formats import datum, schema
from recaffe.formats.blobs import read_blob
from recaffe.formats.database import write_database
from tests.layers.one_layer import applied
from tests.parity.files import picture, write_files

RAW = 'source: "raw" backend: LMDB'
LISTED = 'source: "images.txt" root_folder: "images"'
RANDOM = "transform_param { crop_size: 3 mirror: true }"
SOURCES = [
    ("Data", RAW, RANDOM),
    ("ImageData", f"{LISTED} shuffle: true rand_skip: 4", RANDOM),
    ("HDF5Data", 'source: "files.txt" shuffle: true', ""),
    ("WindowData", 'source: "windows.txt" root_folder: "images/"', RANDOM),
]


@pytest.fixture(autouse=True)
def among_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)


def reader(kind, options, more="", batch=3, **settings):
    return applied(kind, f"{options} batch_size: {batch}", tops="data label", more=more, **settings)


def batches(net, count, top="data"):
    return [net()[top].tolist() for _ in range(count)]


@pytest.mark.parametrize(("kind", "options", "more"), SOURCES)
def test_a_batch_depends_only_on_the_context(kind, options, more):
    unbroken = batches(reader(kind, options, more, seed=5), 8)
    assert batches(reader(kind, options, more, seed=5, step=3), 5) == unbroken[3:]
    assert batches(reader(kind, options, more, seed=5, rank=1, ranks=2), 4) == unbroken[1::2]

    reseeded = reader(kind, options, more, seed=6)
    assert batches(reseeded, 8) != unbroken
    reseeded.context.seed, reseeded.context.step = 5, 0
    assert batches(reseeded, 8) == unbroken


@pytest.mark.parametrize(("source", "sizes"), [(0, [3, 2]), (1, [3, 2]), (2, [3, 3, 3, 1])])
def test_a_single_pass_has_each_record_once(source, sizes):
    net = reader(*SOURCES[source][:2])
    net.layers[0].single_pass = True
    found = batches(net, len(sizes))
    assert list(map(len, found)) == sizes
    assert len(np.unique(np.concatenate(found), axis=0)) == net.layers[0].record_count == sum(sizes)


def test_shuffling_gives_each_epoch_all_the_images_in_a_new_order():
    epochs = np.reshape(batches(reader("ImageData", f"{LISTED} shuffle: true"), 10, "label"), (6, 5)).tolist()
    assert all(sorted(epoch) == [0, 2, 4, 6, 8] for epoch in epochs)
    assert len(set(map(tuple, epochs))) > 3


def test_shuffling_keeps_the_rows_of_an_hdf5_file_together():
    with h5py.File("b.h5") as file:
        second_file = file["data"][:, 0, 0, 0]
    for epoch in batches(reader("HDF5Data", 'source: "files.txt" shuffle: true', batch=10), 4):
        places = np.flatnonzero(np.isin(np.float32(epoch)[:, 0, 0, 0], second_file))
        assert places.tolist() in ([0, 1, 2], [7, 8, 9])


@pytest.mark.parametrize(("phase", "corners"), [(schema.TRAIN, list(np.ndindex(3, 2))), (schema.TEST, [(1, 0)])])
def test_crops_and_mirrors_are_uniform_and_take_the_mean_with_them(phase, corners):
    transform = 'transform_param { crop_size: 3 mirror: true mean_file: "mean.binaryproto" }'
    crops = reader("Data", RAW, transform, batch=3000, phase=phase)()["data"][::5].numpy()
    centred = picture(0).transpose(2, 0, 1) - read_blob("mean.binaryproto")[0]
    choices = [centred[:, y : y + 3, x : x + 3][..., ::flip] for y, x in corners for flip in (1, -1)]
    counts = [(crops == choice).all((1, 2, 3)).sum() for choice in choices]
    assert sum(counts) == 600
    assert counts == pytest.approx([600 / len(choices)] * len(choices), rel=0.4)


def test_a_mirrored_window_is_the_plain_one_flipped():
    options = 'source: "windows.txt" root_folder: "images/" fg_fraction: 0'
    windows = reader("WindowData", options, RANDOM, batch=20)()["data"].unique(dim=0)
    assert len(windows) == 2
    assert torch.equal(windows[0], windows[1].flip(-1))


@pytest.mark.parametrize(
    ("kind", "options", "transform", "error", "message"),
    [
        ("Data", 'source: "raw"', "", FormatError, "LMDB, not LEVELDB"),
        ("Data", RAW, "crop_size: 5", DataError, "raw: the image is 3x5x4, and crop_size is 5"),
        ("Data", RAW, "mean_value: [1, 2]", DataError, "2 mean values"),
        ("Data", RAW, 'mean_file: "square_mean.binaryproto"', DataError, "square_mean.binaryproto is 3x7x7"),
        ("Data", RAW, 'mean_file: "mean.binaryproto" mean_value: 1', NetError, "Keep one"),
        ("Data", 'source: "mixed" backend: LMDB', "", DataError, "one batch has images of 3x3x6 and 3x4x5"),
        ("ImageData", 'source: "images.txt"', "", DataError, "4.png: no such file"),
        ("ImageData", f"{LISTED} new_height: 3", "", NetError, "Give both"),
        ("HDF5Data", 'source: "files.txt"', "scale: 2", NetError, "does not apply"),
        ("HDF5Data", 'source: "a.h5"', "", FormatError, "a.h5 is an HDF5 file, not a list"),
        ("HDF5Data", 'source: "images.txt"', "", FormatError, "No such file"),
        ("WindowData", 'source: "images.txt"', "crop_size: 3", DataError, "not a window file"),
        (
            "WindowData",
            'source: "windows.txt" root_folder: "images/" bg_threshold: 0',
            "crop_size: 3",
            DataError,
            "lacks",
        ),
    ],
)
def test_a_source_that_does_not_fit_is_refused(kind, options, transform, error, message):
    with pytest.raises(error, match=message):
        reader(kind, options, transform and f"transform_param {{ {transform} }}")()


def test_a_damaged_record_is_named():
    with write_database(Path("damaged")) as database:
        database.put("0", datum.raw_record(picture(0)))
        database.put("1", b"\xff")
    with pytest.raises(FormatError, match="damaged, record 1: the record is not a Datum"):
        reader("Data", 'source: "damaged" backend: LMDB')()


def test_a_missing_hdf5_dataset_is_named():
    with pytest.raises(DataError, match=r'a\.h5 has no dataset "labels"\. Did you mean "label"'):
        applied("HDF5Data", 'source: "files.txt" batch_size: 1', tops="labels")


def test_hdf5_output_collects_every_pass_with_four_axes():
    net = applied("HDF5Output", 'file_name: "out.h5"', (2, 3), (2,), tops="")
    for value in 1.0, 2.0:
        net({"x0": torch.full((2, 3), value), "x1": torch.full((2,), -value)})
    with h5py.File("out.h5") as file:
        assert file["data"].shape == (4, 3, 1, 1)
        assert file["label"][:, 0, 0, 0].tolist() == [-1, -1, -2, -2]


def test_memory_data_starts_again_with_new_arrays_and_sees_writes_to_them():
    net = reader("MemoryData", "channels: 1 height: 1 width: 1", batch=2)
    with pytest.raises(NetError, match="has no data yet"):
        net()
    data, labels = np.zeros((4, 1, 1, 1), np.float32), np.arange(4, dtype=np.float32)
    with pytest.raises(DataError, match="in a multiple of 2"):
        net.layers[0].set_arrays(data[:3], labels[:3])
    net.layers[0].set_arrays(data, labels)
    net()
    net.layers[0].set_arrays(data, labels)
    labels += 10
    assert np.ravel(batches(net, 3, "label")).tolist() == [10, 11, 12, 13, 10, 11]
