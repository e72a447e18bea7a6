"""Above all, optional outside material. Tests that ask for it are skipped where it is absent."""

import os
import sys
from pathlib import Path
from unittest import mock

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


def pytest_generate_tests(metafunc):
    """A test that takes a `device` runs on the CPU, and on a GPU if there is one. `-m gpu` selects the second."""
    if "device" in metafunc.fixturenames:
        import torch

        gpus = [pytest.param(torch.device("cuda", 0), marks=pytest.mark.gpu, id="gpu")] * torch.cuda.is_available()
        metafunc.parametrize("device", [pytest.param(torch.device("cpu"), id="cpu"), *gpus])


@pytest.fixture(scope="module", autouse=True)
def own_path():
    """Stages put their workspace on it, whose surgery.py and score.py would stand in for FCN's."""
    with mock.patch.object(sys, "path", list(sys.path)):
        yield
