import os
import sys
import zipfile
from pathlib import Path

from recaffe.formats.files import read_json
from recaffe.workflow.installation import installed, template
from tests.workflow.workspaces import shell, small_workspace

REPOSITORY = Path(__file__).parents[2]
REPORT = "import recaffe.workflow.installation as it; print(it.__file__, it.installed()['build'])"


def test_a_wheel_writes_the_repositorys_workspace(tmp_path):
    shell(REPOSITORY, sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(tmp_path))
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    shell(tmp_path, sys.executable, "-m", "recaffe", "init", "mine", PYTHONPATH=str(tmp_path / "site"))
    assert {name: (tmp_path / "mine" / name).read_bytes() for name in template()} == template()
    assert read_json(tmp_path / "mine/.recaffe/manifest.json")["written_by"]["build"] == installed()["build"]


def test_a_colleague_installs_the_same_recaffe_from_a_clone(tmp_path):
    clone, site = tmp_path / "clone", str(tmp_path / "site")
    shell(tmp_path, "git", "clone", str(small_workspace(tmp_path / "mine")), str(clone))
    shell(clone, "pip", "install", "--no-index", "--no-deps", "--target", site, "-r", "requirements.txt")
    module, build = shell(clone, sys.executable, "-c", REPORT, PYTHONPATH=site).split()
    assert module.startswith(site + os.sep) and build == installed()["build"]
    assert shell(clone, "sh", "-c", "python stages/configure.py 2>&1", PYTHONPATH=site) == ""
