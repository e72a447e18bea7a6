"""Optional outside material. Tests that ask for it are skipped where it is absent."""

import os
from pathlib import Path

import pytest


def folder_named_by(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def corpus():
    return folder_named_by("RECAFFE_CORPUS", "a folder of other people's models, nets and datasets")


@pytest.fixture(scope="session")
def real_caffe():
    return folder_named_by("CAFFE_HOME", "an installation of Caffe 1.0, with bin/caffe and bin/python")
