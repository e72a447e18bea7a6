import os
import shutil
from unittest import mock

import pytest

from tests.workflow.workspaces import client_of, environment, toy_workspace


@pytest.fixture(autouse=True)
def own_environment():
    with mock.patch.dict(os.environ, environment(), clear=True):
        yield


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Making an mlflow.db takes seconds, so tests copy this one."""
    folder = tmp_path_factory.mktemp("store")
    client_of(folder)
    return folder / "mlflow.db"


@pytest.fixture
def root(tmp_path):
    return toy_workspace(tmp_path / "my project")


@pytest.fixture
def project(root, empty_store):
    shutil.copy(empty_store, root)
    return root
