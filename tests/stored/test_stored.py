"""What each released format stored must go on opening. Add a folder for a new format; never rewrite an old one.

Each folder holds only the files that its format changed.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from recaffe.data.dataset import Dataset
from recaffe.formats.prototxt import read_solver
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.solver.solver import Solver

FORMATS = sorted(Path(__file__).parent.glob("v*"))


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, tmp_path):
    for folder in FORMATS[: FORMATS.index(request.param) + 1]:
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_the_dataset_gives_the_same_pixels(stored):
    expected, dataset = np.load(stored / "expected.npz"), Dataset(stored / "dataset")
    assert (len(dataset.classes), len(dataset.splits["train"])) == (5, 3)
    np.testing.assert_equal(dataset.splits["val"][0], (expected["image"], expected["label"]))


def test_the_model_gives_the_same_scores(stored):
    expected = np.load(stored / "expected.npz")
    [(_, scores)] = Segmenter.load(stored / "model", device="cpu").scores(expected["image"])
    assert np.linalg.norm(scores[:, ::4, ::4].numpy() - expected["scores"]) < 1e-4 * np.linalg.norm(expected["scores"])


def test_training_goes_on_from_the_snapshot(stored, monkeypatch):
    monkeypatch.chdir(stored / "model")
    solver = Solver(read_solver("solver.prototxt"))
    solver.restore("snapshots/model_iter_20.solverstate")
    history = np.concatenate([array.ravel() for array in solver.updater.stored_history()])
    np.testing.assert_equal(history, np.load(stored / "expected.npz")["history"])
    solver.step(1)
    assert solver.iter == 21
    assert np.isfinite(solver.smoothed_loss)


def test_a_model_with_timms_encoder_and_a_downscale_gives_the_same_probabilities():
    folder = FORMATS[2] / "transformer"
    found = Segmenter.load(folder, device="cpu").probabilities(np.load(FORMATS[0] / "expected.npz")["image"])
    np.testing.assert_allclose(found[:, ::4, ::4], np.load(folder / "expected.npy"), atol=1e-4)
