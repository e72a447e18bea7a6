import random
import tracemalloc

import h5py
import numpy as np
import pytest

from recaffe.errors import FormatError, OutputError
from recaffe.formats import schema
from recaffe.formats.blobs import to_array
from recaffe.formats.solver_state import SolverState, read_solver_state, write_solver_state
from recaffe.formats.weights import check_saveable, read_weights, write_weights

NAMES = ["conv1", "conv1/3x3", "/from/onnx", "größe"]
NET = schema.NetParameter(name="net", layer=[{"name": name} for name in [*NAMES, "relu", "relu"]])
SHAPES = [(), (1,), (3, 50), (2, 1, 3, 2, 2)] * 3
ARRAYS = [np.asarray(np.random.default_rng(seed).normal(size=shape), np.float32) for seed, shape in enumerate(SHAPES)]
WEIGHTS = {name: ARRAYS[index:] for index, name in enumerate(NAMES)}
STATE = SolverState(7, "my folder/größe.caffemodel", 2, ARRAYS, 2**62)


@pytest.mark.parametrize("suffix", ["", ".h5"])
def test_weights_are_read_back_whatever_the_file_is_then_called(tmp_path, suffix):
    write_weights(tmp_path / f"a{suffix}", NET, WEIGHTS, diffs=WEIGHTS)
    assert h5py.is_hdf5(tmp_path / f"a{suffix}") == bool(suffix)
    np.testing.assert_equal(read_weights((tmp_path / f"a{suffix}").rename(tmp_path / "b")), WEIGHTS)


@pytest.mark.parametrize("suffix", ["", ".h5"])
def test_a_solver_state_is_read_back(tmp_path, suffix):
    write_solver_state(tmp_path / f"a{suffix}", STATE)
    np.testing.assert_equal(vars(read_solver_state(tmp_path / f"a{suffix}")), vars(STATE))


def test_protobuf_reads_what_we_write(tmp_path):
    transposed = ARRAYS[2].T
    write_weights(tmp_path / "a", NET, {"conv1": [transposed]}, diffs={"conv1": [-transposed]})
    net = schema.NetParameter.FromString((tmp_path / "a").read_bytes())
    assert [layer.name for layer in net.layer] == [layer.name for layer in NET.layer]
    np.testing.assert_equal([to_array(net.layer[0].blobs[0], x) for x in ("data", "diff")], [transposed, -transposed])


LEGACY = {"num": 1, "channels": 1, "height": 1, "width": 2, "data": [1, 2]}
UNPACKED = b"".join(bytes([5 << 3 | 5]) + np.float32(value).tobytes() for value in (1, 2))


@pytest.mark.parametrize(
    "net",
    [
        {"layers": [{"name": "a", "blobs": [LEGACY]}]},
        {"layers": [{"layer": {"name": "a", "blobs": [LEGACY]}}]},
        {"layer": [{"name": "a", "blobs": [LEGACY | {"data": [0, 0], "double_data": [1, 2]}]}]},
    ],
)
def test_older_and_double_caffemodels_are_read(tmp_path, net):
    (tmp_path / "a").write_bytes(schema.NetParameter(**net).SerializeToString())
    assert read_weights(tmp_path / "a")["a"][0].tolist() == [[[[1, 2]]]]


def test_floats_that_are_not_packed_are_read(tmp_path):
    blob = schema.BlobProto(shape={"dim": [2]}).SerializeToString() + UNPACKED
    layer = b"\x0a\x01a\x3a" + bytes([len(blob)]) + blob
    (tmp_path / "a").write_bytes(b"\xa2\x06" + bytes([len(layer)]) + layer)
    assert read_weights(tmp_path / "a")["a"][0].tolist() == [1, 2]


def test_hdf5_has_a_shared_blob_under_its_first_user_only(tmp_path):
    net = schema.NetParameter(layer=[{"name": name, "param": [{"name": "w"}]} for name in "ba"])
    weights = {"b": [ARRAYS[2], ARRAYS[1]], "a": [ARRAYS[2], ARRAYS[5]]}
    write_weights(tmp_path / "a.h5", net, weights)
    with h5py.File(tmp_path / "a.h5") as file:
        assert [list(file["data"][name]) for name in "ba"] == [["0", "1"], ["1"]]
    np.testing.assert_equal(read_weights(tmp_path / "a.h5", net), weights)


@pytest.mark.parametrize("read", [read_weights, read_solver_state])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"<html><body>404</body></html>", "web page"),
        (b"PK\x03\x04", "zip archive"),
        (b'name: "a prototxt"', "not a"),
        (b"\x89HDF\r\n\x1a\n", "damaged"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, read, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(FormatError, match=message):
        read(tmp_path / "a")


@pytest.mark.parametrize("suffix", ["", ".h5"])
def test_swapped_and_cut_files_are_refused(tmp_path, suffix):
    weights, state = tmp_path / f"weights{suffix}", tmp_path / f"state{suffix}"
    write_weights(weights, NET, WEIGHTS)
    write_solver_state(state, STATE)
    for read, own, other in (read_weights, weights, state), (read_solver_state, state, weights):
        with pytest.raises(FormatError, match="not a"):
            read(other)
        (tmp_path / "cut").write_bytes(own.read_bytes()[:-100])
        with pytest.raises(FormatError, match="damaged"):
            read(tmp_path / "cut")


def test_any_damage_gives_weights_or_our_own_error(tmp_path):
    write_weights(tmp_path / "a", NET, {"conv1": ARRAYS[:2], "größe": ARRAYS[1:2]})
    whole, draw, outcomes = (tmp_path / "a").read_bytes(), random.Random(0), set()
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] = draw.randrange(256)
        (tmp_path / "a").write_bytes(damaged)
        try:
            outcomes.add(type(read_weights(tmp_path / "a")))
        except FormatError:
            outcomes.add(FormatError)
    assert outcomes == {dict, FormatError}


def test_writing_copies_no_array_and_reading_makes_one_copy(tmp_path):
    large = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    write_weights(tmp_path / "a", NET, {"conv1": [large]})
    _, writing = tracemalloc.get_traced_memory()
    read_weights(tmp_path / "a")
    _, reading = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert writing < 0.1 * large.nbytes
    assert reading < 1.1 * large.nbytes


def test_a_model_past_protobufs_limit_is_sent_to_hdf5():
    check_saveable("a.caffemodel", 500_000_000)
    check_saveable("a.caffemodel.h5", 600_000_000)
    with pytest.raises(OutputError, match=r"would take 2\.2 GB.*snapshot_format: HDF5"):
        check_saveable("a.caffemodel", 600_000_000)


@pytest.mark.parametrize("suffix", ["", ".h5"])
def test_a_place_that_cannot_be_written_is_refused(tmp_path, suffix):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="Cannot write"):
        write_weights(tmp_path / "file" / f"a{suffix}", NET, WEIGHTS)
