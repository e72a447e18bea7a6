import sys
import zipfile
from pathlib import Path

import yaml

from recaffe.workflow.installation import template
from tests.workflow.workspaces import shell

REPOSITORY = Path(__file__).parents[2]


def test_a_wheel_writes_the_repositorys_workspace_and_an_upgrade_invalidates_only_what_it_changed(tmp_path):
    shell(REPOSITORY, sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(tmp_path))
    installed, root = tmp_path / "installed", tmp_path / "mine"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)

    shell(tmp_path, sys.executable, "-m", "recaffe", "init", "mine", PYTHONPATH=str(installed))
    assert {name: (root / name).read_text() for name in shell(root, "git", "ls-files").split()} == template()

    def digests():
        shell(root, sys.executable, "stages/configure.py", PYTHONPATH=str(installed))
        return yaml.safe_load((root / "resolved.yaml").read_text())["digests"]

    before = digests()
    with (installed / "recaffe" / "fcn" / "training.py").open("a") as file:
        file.write("# The next version.\n")
    assert [stage for stage, digest in digests().items() if digest != before[stage]] == ["train"]
