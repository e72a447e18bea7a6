import json
import shutil

import pytest
from PIL import Image

from recaffe.segmentation.history import History
from recaffe.segmentation.scoring.record import record_overview, record_scores
from tests.segmentation.small import Recorder

SCORES = {"mean_iu": 0.5, "mean_iu_interval": [0.25, 0.75], "per_class": {"sky": {"iu": 0.5}, "cat": {"iu": None}}}


@pytest.fixture
def folder(tmp_path):
    """As release 0.1.0 left it, after a training that was best before its end."""
    rows = [{"iteration": step, "mean_iu": iu, "loss": 1 - iu} for step, iu in [(10, 0.6), (20, 0.6), (30, 0.4)]]
    (tmp_path / "val.json").write_text(json.dumps(rows))
    return tmp_path


def test_scores_are_bars_and_pictures_name_the_kept_iteration(folder):
    log = Recorder()
    record_scores(log, folder, "test", SCORES, {"sheet": None})
    record_overview(log, folder, {"test": SCORES}, folder / "out")
    assert log.metrics == {
        "final/test/mean_iu": {0: 0.5},
        "final/test/mean_iu_low": {0: 0.25},
        "final/test/mean_iu_high": {0: 0.75},
        "final/iteration": {0: 20},
    }
    assert list(log.images) == [("final/test/sheet", 20), ("final/curves", 20)]
    assert Image.open(folder / "out/pictures/curves.png").tobytes() == log.images["final/curves", 20].tobytes()


def test_the_classes_of_all_splits_are_one_table(folder):
    log = Recorder()
    record_overview(log, folder, {"val": SCORES, "test": SCORES}, folder)
    assert log.tables == {
        "per_class": [
            {"class": "sky", "val iu": 0.5, "test iu": 0.5},
            {"class": "cat", "val iu": None, "test iu": None},
        ]
    }


def test_trainings_word_on_the_kept_iteration_wins(folder, model):
    """After the loss of the best model's file, it is not the best of val.json."""
    shutil.copy(model / "kept.json", folder)
    assert History.read(folder).kept == 60


@pytest.mark.parametrize("text", ["{}", "7", "[1]", "not JSON"])
def test_a_folder_of_a_users_own_script_is_scored_without_curves(tmp_path, text):
    (tmp_path / "val.json").write_text(text)
    log = Recorder()
    record_overview(log, tmp_path, {"val": SCORES}, tmp_path)
    assert (log.metrics, log.images, list(log.tables)) == ({}, {}, ["per_class"])
