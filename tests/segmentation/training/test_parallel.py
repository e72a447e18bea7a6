import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from recaffe.data.dataset import Dataset
from recaffe.errors import TrainingError
from recaffe.formats.prototxt import write_prototxt
from recaffe.formats.weights import read_weights
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.evaluation import evaluate
from recaffe.solver.parallel import launch
from tests.segmentation import hub
from tests.segmentation.small import prepared, trained
from tests.segmentation.training import rank


@pytest.fixture
def job(dataset, tmp_path, monkeypatch):
    """The arguments of a rank that trains a net without BatchNorm or dropout."""
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 8, 8]})
    n.conv = L.Convolution(n.data, num_output=6, kernel_size=3, pad=1, weight_filler={"type": "gaussian", "std": 0.005})
    n.score = L.Convolution(L.TanH(n.conv), num_output=5, kernel_size=3, pad=1, weight_filler={"type": "xavier"})
    write_prototxt(tmp_path / "net.prototxt", n.to_proto())
    start = prepared(dataset, tmp_path / "start", ModelConfig("own", "custom", prototxt=str(tmp_path / "net.prototxt")))
    (tmp_path / "two/out").mkdir(parents=True)
    monkeypatch.chdir(Path(__file__).parents[3])
    return ["-m", "tests.segmentation.training.rank", str(dataset), str(start), str(tmp_path / "two")]


def test_two_processes_match_one_at_twice_the_batch(job, dataset, tmp_path):
    launch(2, job)
    one, two = trained(rank.settings(4), dataset, tmp_path / "start", tmp_path / "one"), tmp_path / "two/out"
    start = read_weights(tmp_path / "start/model.caffemodel")
    ours, theirs = (read_weights(out / "snapshots/model_iter_6.caffemodel") for out in (one, two))
    for name in start:
        for before, a, b in zip(start[name], ours[name], theirs[name], strict=True):
            assert np.linalg.norm(a - b) < 1e-4 * np.linalg.norm(a - before)
    for file in "curves.json", "val.json":
        for a, b in zip(*(json.loads((out / file).read_text()) for out in (one, two)), strict=True):
            assert a == pytest.approx(b, rel=1e-4)
    assert sorted(os.listdir(tmp_path / "two")) == ["out"]


@pytest.mark.slow
def test_two_processes_keep_one_timm_encoder(job, dataset, tmp_path):
    """Each rank scores a part of val with its own copy, so a saved model gives that score only if they agree."""
    start, _ = hub.from_folder("test_efficientnet", tmp_path / "timm", dataset, drop_path=0.5)
    launch(2, [*job[:3], str(start), job[4]])
    out = tmp_path / "two/out"
    before, after = (read_weights(folder / "model.caffemodel")["encoder"] for folder in (start, out))
    assert sum(not np.array_equal(*pair) for pair in zip(before, after, strict=True)) > len(before) // 2
    shutil.copy(out / "snapshots/model_iter_6.caffemodel", start / "model.caffemodel")
    loss = evaluate(Segmenter.load(start, device="cpu"), Dataset(dataset).splits["val"]).loss
    assert loss == pytest.approx(json.loads((out / "val.json").read_text())[-1]["loss"], rel=1e-5)


def test_a_rank_that_dies_ends_the_job(job, tmp_path):
    with pytest.raises(TrainingError, match="processes failed"):
        launch(2, [*job, "2"])
    assert not (tmp_path / "two/out/snapshots").exists()
