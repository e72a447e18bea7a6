import pytest

from recaffe.errors import FormatError
from recaffe.workflow.code import code_digest, meaning_digest
from recaffe.workflow.installation import template, template_root
from recaffe.workflow.workspace.manifest import Manifest

FILES = {
    "stages/train.py": """
from recaffe.workflow import steps
import mine.losses

def build(stage):
    import extras, at_the_top
    importlib.import_module("chosen_late")
    open("stages/rates.csv"), open("log.txt", "a")
""",
    "stages/extras.py": "RATE = 1",
    "stages/chosen_late.py": "RATE = 1",
    "stages/rates.csv": "1",
    "stages/mine/__init__.py": "from .named_by_package import RATE",
    "stages/mine/named_by_package.py": "RATE = 1",
    "stages/mine/losses.py": "from . import sibling\nfrom .inner.deep import RATE\nTABLE = HERE / 'table.json'",
    "stages/mine/sibling.py": "RATE = 1",
    "stages/mine/table.json": "1",
    "stages/mine/inner/deep.py": "from ..above import *",
    "stages/mine/above.py": "RATE = 1",
    "at_the_top.py": "RATE = 1",
}
BYSTANDERS = {"stages/mine/plots.py": "", "stages/recaffe/workflow.py": "", "stages/mean.py": "", "log.txt": ""}


@pytest.fixture
def script(tmp_path):
    for name, text in (FILES | BYSTANDERS).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "stages/train.py"


@pytest.mark.parametrize("edited", [*FILES, *BYSTANDERS])
def test_an_edit_counts_if_the_script_uses_the_file(script, edited):
    before = code_digest(script, {})
    with (script.parents[1] / edited).open("a") as file:
        file.write("\nOTHER = 2\n")
    assert (code_digest(script, {}) != before) == (edited in FILES)


def test_comments_docstrings_and_layout_do_not_count():
    plain = b"def build(stage):\n    print('a', 1)\n"
    dressed = b'\xef\xbb\xbf"""Trains."""\r\n\r\ndef build(stage):  # Why.\r\n\t"""How."""\r\n\tprint("a",\r\n 1)'
    assert meaning_digest(dressed, "") == meaning_digest(plain, "") != meaning_digest(plain.replace(b"1", b"1.0"), "")


def test_a_mistake_is_named_with_its_line(script):
    (script.parent / "extras.py").write_text("RATE = 1\nif")
    with pytest.raises(FormatError, match=r"extras\.py.*line 2"):
        code_digest(script, {})


def test_the_repositorys_scripts_count_as_recaffes_own():
    """After an edit to one, run `make manifest`. The digests in it also show that each Python finds the same."""
    manifest = Manifest.read(template_root())
    assert manifest == Manifest.of_scripts(template())
    assert code_digest(template_root() / "stages/train.py", manifest.scripts) is None
