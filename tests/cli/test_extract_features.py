import subprocess
from pathlib import Path

import numpy as np
import pytest

from recaffe.cli.main import main
from recaffe.formats import datum
from recaffe.formats.database import open_database
from tests.pycaffe.project import hidden_features, write_project
from tests.pycaffe.workspace import workspace  # noqa: F401

pytestmark = pytest.mark.usefixtures("workspace")

COMMAND = ["extract_features", "start.caffemodel", "net.prototxt"]


def features(path):
    return np.array([datum.decode(record)[0] for record in open_database(path)])


def test_fault_8_all_writes_each_record_once_after_its_in_place_layers():
    write_project(batch=3)
    assert main([*COMMAND, "hidden,label", "features,labels", "all", "lmdb"]) == 0
    assert features("features") == pytest.approx(hidden_features()[..., None, None], abs=1e-6)
    assert features("labels").ravel().tolist() == [index % 3 for index in range(10)]
    assert not any(datum.parse(record).HasField("label") for record in open_database("features"))


def test_fault_8_count_wraps_as_in_caffe_with_a_notice(capsys):
    write_project(batch=3)
    assert main([*COMMAND, "data", "features", "4", "lmdb", "CPU"]) == 0
    assert np.array_equal(features("features")[10:], features("features")[:2])
    assert "some count more than once" in capsys.readouterr().err


def test_records_are_real_caffes(real_caffe):
    write_project()
    arguments = [*COMMAND[1:], "data", "theirs", "2", "lmdb"]
    subprocess.run([real_caffe / "bin/extract_features", *arguments], env={"GLOG_log_dir": "."}, check=True)
    assert main([*COMMAND, "data", "ours", "2", "lmdb"]) == 0
    ours, theirs = open_database("ours"), open_database("theirs")
    assert list(ours.keys) == list(theirs.keys) and list(map(bytes, ours)) == list(map(bytes, theirs))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hiden out 1 lmdb", 'Did you mean "hidden"'),
        ("hidden db 1 lmdb", "db exists already"),
        ("hidden,score out 1 lmdb", "Give each blob its own"),
        ("hidden,score out,./out 1 lmdb", "a folder of its own"),
        ("hidden out some lmdb", 'BATCHES is "some"'),
        ("hidden out 1 sqlite", "sqlite"),
        ("hidden out 1 lmdb TPU", "CPU or GPU"),
        ("hidden out", "usage"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(arguments, message, capsys):
    write_project()
    before = set(Path().iterdir())
    assert main([*COMMAND, *arguments.split()]) == 1
    assert message in capsys.readouterr().err and set(Path().iterdir()) == before
