"""Above all, optional outside material. Tests that ask for it are skipped where it is absent."""

import gc
import os
import sys
from contextlib import nullcontext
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


def pytest_collection_modifyitems(items):
    """The tests that start whole pipelines go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("pipeline", "stored"))


def pytest_sessionfinish():
    gc.unfreeze()  # Triton would report its frozen objects as leaks.


def pytest_generate_tests(metafunc):
    """A test that takes a `device` runs on the CPU, and on a GPU if there is one. `-m gpu` selects the second.

    Without one, those that are marked `pretend` run on a pretend GPU too.
    """
    if "device" in metafunc.fixturenames:
        import torch

        kinds = ["cpu"]
        if torch.cuda.is_available():
            kinds.append(pytest.param("gpu", marks=pytest.mark.gpu))
        elif metafunc.definition.get_closest_marker("pretend"):
            kinds.append("pretend")
        metafunc.parametrize("device", kinds, indirect=True)


@pytest.fixture
def device(request):
    import torch

    from tests.gpu.pretend import GPU, pretend_gpu

    with pretend_gpu() if request.param == "pretend" else nullcontext():
        yield torch.device("cpu") if request.param == "cpu" else GPU


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Each would go through all of torch's and MLflow's objects again, and sweeps ask for one after every job."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def own_path():
    """Stages put their workspace on it, whose surgery.py and score.py would stand in for FCN's."""
    with mock.patch.object(sys, "path", list(sys.path)):
        yield
