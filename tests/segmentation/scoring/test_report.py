import json
import shutil

import numpy as np
import pytest
import torch

from recaffe.data.dataset import Dataset
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.report import score_model
from tests.segmentation.small import Recorder


def test_metrics_count_each_image_once_at_its_own_size(dataset, model, tmp_path):
    log = Recorder()
    metrics = score_model(model, dataset, tmp_path, PredictionConfig(), "cpu", log)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert list(metrics) == ["val"]

    segmenter, right, losses = Segmenter.load(model, device="cpu"), [], []
    for image, truth in map(Dataset(dataset).splits["val"].__getitem__, range(3)):
        x = torch.tensor(image - np.float32(segmenter.card.mean)).permute(2, 0, 1)[None]
        log_p = segmenter.net({"data": x})["score"][0].detach().log_softmax(0).numpy()
        rows, columns = np.nonzero(truth != 255)
        right += list(log_p.argmax(0)[rows, columns] == truth[rows, columns])
        losses += list(-log_p[truth[rows, columns], rows, columns])
    assert metrics["val"]["pixel_accuracy"] == pytest.approx(np.mean(right), abs=1e-4)
    assert metrics["val"]["loss"] == pytest.approx(np.mean(losses), rel=1e-4)
    assert log.metrics["final/val/mean_iu"] == {0: json.loads((model / "val.json").read_text())[-1]["mean_iu"]}
    assert len(log.images) == len(list(tmp_path.glob("pictures/*.png"))) == 3


def test_class_names_stay_text(dataset, model, tmp_path):
    names = ["a/b", 'say "hi", ok', "</script><b>", "$x^$", "straße"]
    for source, file in (dataset, "dataset.json"), (model, "model.json"):
        copy = shutil.copytree(source, tmp_path / file[:-5]) / file
        copy.write_text(json.dumps({**json.loads(copy.read_text()), "classes": names}))
    metrics = score_model(tmp_path / "model", tmp_path / "dataset", tmp_path, PredictionConfig(), "cpu", Recorder())
    assert list(metrics["val"]["per_class"]) == names
    plot = (tmp_path / "plots/confusion.json").read_text()
    assert "</script" not in plot
    assert {row["truth"].replace("\u200b", "") for row in json.loads(plot)} == set(names)
