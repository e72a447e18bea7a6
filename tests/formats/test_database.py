import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from recaffe.errors import FormatError, OutputError
from recaffe.formats import database, datum
from recaffe.formats.database import open_database, write_database
from recaffe.formats.files import output_folder
from tests.cli.project import full_disk

RECORDS = [np.random.default_rng(seed).bytes(1 + seed * 97) for seed in range(100)]


@pytest.fixture(params=["lmdb", "leveldb"])
def backend(request):
    pytest.importorskip({"lmdb": "lmdb", "leveldb": "plyvel"}[request.param])
    return request.param


def write(path, backend="lmdb"):
    with output_folder(path) as folder, write_database(folder, backend) as writer:
        for index, record in enumerate(RECORDS):
            writer.put(f"{index:08d}_{'é' * 3 * index}", record)
    return path


def test_records_come_back_in_order_from_any_thread(tmp_path, backend, monkeypatch):
    monkeypatch.setattr(database, "_FIRST_MAP_BYTES", 1 << 16)
    monkeypatch.setattr(database, "_BATCH_BYTES", 1 << 14)
    records = open_database(write(tmp_path / "db", backend))
    assert list(records) == RECORDS
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(records.__getitem__, range(len(records)))) == RECORDS


def test_reading_changes_nothing_in_the_folder(tmp_path, backend):
    path = write(tmp_path / "db", backend)
    before = {file: file.read_bytes() for file in path.iterdir()}
    assert len(open_database(path, backend.upper())) == 100
    assert {file: file.read_bytes() for file in path.iterdir()} == before


def test_a_database_opens_twice_and_through_a_hard_link(tmp_path):
    first = open_database(write(tmp_path / "db"))
    (tmp_path / "link").mkdir()
    os.link(tmp_path / "db/data.mdb", tmp_path / "link/data.mdb")
    assert open_database(tmp_path / "link")[5] == open_database(tmp_path / "db")[5] == first[5]


@pytest.mark.parametrize("size", [0, 100, 4096, 8192, 200_000])
def test_a_cut_lmdb_is_refused(tmp_path, size):
    os.truncate(write(tmp_path / "db") / "data.mdb", size)
    with pytest.raises(FormatError, match=r"cut short|damaged"):
        list(open_database(tmp_path / "db"))


def test_the_wrong_kind_of_folder_is_named(tmp_path):
    with pytest.raises(FormatError, match="LMDB, not LEVELDB"):
        open_database(write(tmp_path / "db"), "leveldb")
    with pytest.raises(FormatError, match="not a database"):
        open_database(tmp_path)


def test_a_full_disk_leaves_nothing_behind(tmp_path, backend):
    with full_disk(100_000), pytest.raises(OutputError, match="free space"):
        write(tmp_path / "db", backend)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(8))
def test_a_datum_round_trips(seed):
    random = np.random.default_rng(seed)
    array = (255 * random.random(random.integers(1, 9, 3))).astype([np.uint8, np.float32][seed % 2])
    decoded, label = datum.decode(datum.from_array(array, -seed).SerializeToString())
    np.testing.assert_array_equal(decoded, array, strict=True)
    assert label == -seed


@pytest.mark.parametrize(
    "record", [b"", b"\xff\xff", b"\x08\x03\x10\x02\x18\x02\x22\x01a", datum.encoded_record(b"no")]
)
def test_a_damaged_record_is_refused(record):
    with pytest.raises(FormatError, match="record"):
        datum.decode(record)
