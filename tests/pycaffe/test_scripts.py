"""Scripts for pycaffe give under `recaffe run` what they give on real Caffe."""

import sys

import numpy as np
import pytest

from recaffe.cli.main import main
from tests.pycaffe.remake import EXPECTED, FCN_MODULES, NAMES, SCRIPTS, run_script

pytestmark = pytest.mark.usefixtures("workspace")


def differences(found_path, expected_path):
    found, expected = np.load(found_path), np.load(expected_path)
    assert found.files == expected.files
    return [name for name in expected.files if not agrees(found[name], expected[name])]


def agrees(found, expected):
    if expected.dtype.kind != "f" or found.shape != expected.shape:
        return np.array_equal(found, expected)
    return np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", NAMES)
def test_script_gives_caffes_values(name):
    assert main(["run", str(SCRIPTS / f"{name}.py"), "found.npz"]) == 0
    assert differences("found.npz", EXPECTED / f"{name}.npz") == []


def test_users_own_fcn_modules_win_and_give_caffes_scores(monkeypatch):
    monkeypatch.syspath_prepend(FCN_MODULES)
    assert main(["run", str(SCRIPTS / "fcn.py"), "found.npz"]) == 0
    for module in "surgery", "score", "voc_layers":
        assert sys.modules[module].__file__ == str(FCN_MODULES / f"{module}.py")
    assert differences("found.npz", EXPECTED / "fcn.npz") == []


@pytest.mark.parametrize("name", NAMES)
def test_expected_values_are_real_caffes(name, real_caffe, tmp_path):
    run_script(real_caffe, name, tmp_path / "live.npz")
    assert differences("live.npz", EXPECTED / f"{name}.npz") == []
