from pathlib import Path

import pytest

from recaffe.cli.main import main
from tests.pycaffe.workspace import workspace  # noqa: F401

pytestmark = pytest.mark.usefixtures("workspace")

SCRIPT = """
import sys
sys.path.insert(0, "old_caffe")
import caffe, caffe.proto.caffe_pb2, score, surgery
from caffe.proto.caffe_pb2 import Datum
if __name__ == "__main__":
    print(sys.argv, caffe.__name__, score.Scores.__module__.split('.')[0], surgery.OWN, Datum(label=3).label)
    sys.exit(5)
"""


def test_script_gets_its_arguments_our_modules_and_its_own_neighbours(capsys):
    for folder in "old_caffe", "my scripts", "score":
        Path(folder).mkdir()
    Path("old_caffe/caffe.py").write_text("raise ImportError('not built')")
    Path("my scripts/surgery.py").write_text("OWN = True")
    Path("my scripts/go.py").write_text(SCRIPT)
    with pytest.raises(SystemExit, match="5"):
        main(["run", "my scripts/go.py", "--help"])
    assert capsys.readouterr().out == "['my scripts/go.py', '--help'] recaffe recaffe True 3\n"


def test_missing_script_is_refused(capsys):
    assert main(["run", "absent.py"]) == 1
    assert "absent.py: there is no such script" in capsys.readouterr().err
