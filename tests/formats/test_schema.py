from pathlib import Path

import numpy as np
import pytest
from grpc_tools import protoc

from recaffe.errors import FormatError, OutputError
from recaffe.formats import schema
from recaffe.formats.blobs import read_blob, write_blob
from recaffe.formats.files import FORMAT_VERSION, output_folder, read_json, write_json

FOLDER = Path(schema.__file__).parent


def test_the_descriptor_set_is_that_of_the_proto_file(tmp_path):
    assert protoc.main(["protoc", f"-I{FOLDER}", f"--descriptor_set_out={tmp_path / 'new'}", "caffe.proto"]) == 0
    assert (tmp_path / "new").read_bytes() == (FOLDER / "caffe.desc").read_bytes(), "Run `make schema`."


def test_a_mean_file_keeps_its_values_and_a_cut_one_is_refused(tmp_path):
    path, mean = tmp_path / "mean.binaryproto", np.random.default_rng(0).random((3, 4, 5), np.float32)
    write_blob(path, mean)
    np.testing.assert_equal(read_blob(path), mean[None])
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(FormatError, match="holds no blob"):
        read_blob(path)


def test_json_of_a_later_format_asks_for_an_upgrade(tmp_path):
    write_json(tmp_path / "a.json", {"format": FORMAT_VERSION + 1})
    with pytest.raises(FormatError, match="Upgrade recaffe"):
        read_json(tmp_path / "a.json")


def test_a_folder_that_fails_leaves_the_old_one_and_nothing_else(tmp_path):
    write_json(tmp_path / "out/old.json", {})
    with pytest.raises(OutputError, match="No space left"), output_folder(tmp_path / "out") as partial:
        write_json(partial / "new.json", {})
        raise OSError(28, "full")
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "old.json"]


def test_an_interrupt_while_a_folder_takes_its_place_keeps_the_old_one(tmp_path, monkeypatch):
    write_json(tmp_path / "out/old.json", {})
    rename = Path.rename

    def interrupted(source, target):
        if "partial" in source.name:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path / "out"):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "old.json"]
