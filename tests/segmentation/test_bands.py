"""A model of five bands, from training to export."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from recaffe.cli.main import main
from recaffe.data.inputs import Bands
from recaffe.errors import DataError
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.report import score_model
from recaffe.workflow.identity import making_digest
from tests.segmentation import bands, small


def test_a_net_learns_classes_that_differ_only_in_the_fifth_band(band_model, band_dataset, tmp_path):
    metrics = score_model(band_model, band_dataset, tmp_path, PredictionConfig(), "cpu", small.Recorder())
    assert metrics["val"]["mean_iu"] > 0.9


def test_a_dataset_that_was_stored_with_other_ranges_is_not_scored(band_model, tmp_path):
    other = bands.converted(tmp_path / "data", bands.first(5, is_deep=True))
    with pytest.raises(DataError, match="other bands or ranges"):
        score_model(band_model, other, tmp_path, PredictionConfig(), "cpu", small.Recorder())


def test_a_training_is_known_by_its_bands_ranges(band_dataset, tmp_path):
    start = small.prepared(band_dataset, tmp_path / "start")
    before = making_digest(start, None, {})
    replace(ModelCard.read(start), bands=bands.first(5, is_deep=True)).write(start)
    assert making_digest(start, None, {}) != before


def test_an_exported_model_picks_and_scales_the_files_bands(band_model, tmp_path, capsys):
    folder = shutil.copytree(band_model, tmp_path / "model")
    picked = Bands(7, [4, 3, 2, 7, 1], [[0, 0.4], [0, 0.3], [0.1, 0.3], [-0.2, 0.4], [0.05, 0.35]], is_deep=True)
    replace(ModelCard.read(folder), bands=picked).write(folder)
    assert main(["export", str(folder), "--out", str(tmp_path / "model.onnx")]) == 0
    assert "batch x 7 x height x width, the file's bands, in its order and units" in capsys.readouterr().out

    values = bands.scene(0, 7, (45, 70))[0] / np.float32(8000)
    values[:5, :9] = np.nan
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [found] = session.run(["score"], {"data": values.transpose(2, 0, 1)[None]})
    [(_, expected)] = Segmenter.load(folder, device="cpu").scores(np.nan_to_num(picked.channels(values, np.float32)))
    assert np.linalg.norm(found[0] - expected.numpy()) < 1e-4 * expected.norm()
    assert Bands(**json.loads(session.get_modelmeta().custom_metadata_map["bands"])) == picked
