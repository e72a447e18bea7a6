"""The manual's examples of code for the library, as they are written, and the paths that it names."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import settings_page
from tests.workflow.workspaces import run_script, small_workspace

REPOSITORY = Path(__file__).parents[1]
ARCHITECTURE = (REPOSITORY / "docs/architecture.md").read_text()


def examples(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("code", examples(ARCHITECTURE), ids=lambda code: code.splitlines()[-1][:30])
def test_the_architectures_examples_run(code, tmp_path):
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_files_that_it_names_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", ARCHITECTURE)
    assert (
        paths
        and [p for p in paths if not any((REPOSITORY / base / p).exists() for base in ("", "stages/recaffe"))] == []
    )


def test_the_page_of_settings_is_the_schemas():
    assert settings_page.PAGE.read_text() == settings_page.text(), "Run `make settings`."


def test_each_link_leads_to_a_page_and_its_heading():
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], page.name


def test_the_edited_stage_runs(tmp_path):
    (script,) = examples((REPOSITORY / "docs/workspaces.md").read_text())
    (small_workspace(tmp_path) / "stages/score.py").write_text(script)
    run_script(tmp_path, "train")
    assert next(tmp_path.glob("scratch/runs/*/score/size.txt")).read_text().endswith(" bytes\n")
