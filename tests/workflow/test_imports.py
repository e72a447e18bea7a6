import shutil

import pytest

from recaffe.workflow.imports import LIBRARY, code_digest
from recaffe.workflow.pipeline import STAGES


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    copy = tmp_path_factory.mktemp("code") / "stages"
    return shutil.copytree(LIBRARY.parent, copy, ignore=shutil.ignore_patterns("__pycache__"))


def digests(stages):
    return {stage: code_digest(stages / f"{stage}.py", stages / "recaffe") for stage in STAGES}


def test_where_the_code_lies_does_not_count(stages):
    assert digests(stages) == digests(LIBRARY.parent)


@pytest.mark.parametrize(
    ("edited", "rerun"),
    [
        ("recaffe/data/shapes.py", {"convert"}),
        ("recaffe/layers/pooling.py", {"surgery", "train", "score"}),
        ("recaffe/solver/rates.py", {"train"}),
        ("recaffe/formats/caffe.desc", set(STAGES)),
        ("recaffe/cli/main.py", set()),
        ("recaffe/workflow/tracking.py", set()),
        ("mean.py", {"mean"}),
    ],
)
def test_an_edit_reruns_the_stages_that_use_the_file(stages, edited, rerun):
    before = digests(stages)
    with (stages / edited).open("ab") as file:
        file.write(b"\n# An edit.\n")
    after = digests(stages)
    assert {stage for stage in STAGES if after[stage] != before[stage]} == rerun


def test_a_users_module_beside_a_script_counts(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("def build(job, out):\n    import extras\n")
    (tmp_path / "extras.py").write_text("RATE = 1")
    before = code_digest(script)
    (tmp_path / "extras.py").write_text("RATE = 2")
    assert code_digest(script) != before
