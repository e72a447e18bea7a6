import shutil

import pytest

from tests.parity.files import write_files


@pytest.fixture(scope="session")
def case_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity")
    write_files(folder)
    return folder


@pytest.fixture
def among_case_files(case_files, monkeypatch):
    monkeypatch.chdir(case_files)


@pytest.fixture
def among_own_case_files(case_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(case_files, tmp_path / "work"))
