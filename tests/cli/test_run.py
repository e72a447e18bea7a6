import subprocess
import sys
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


def test_spawned_workers_find_caffe_too():
    Path("pool.py").write_text(
        "import caffe.io, multiprocessing\n"
        "def work(): print(caffe.__name__, caffe.TEST)\n"
        "if __name__ == '__main__': multiprocessing.get_context('spawn').Process(target=work).start()\n"
    )
    assert subprocess.check_output([sys.executable, "-m", "recaffe", "run", "pool.py"], text=True) == "recaffe 1\n"
