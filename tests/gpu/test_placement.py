"""The recipe on a real or a pretend GPU: that it computes what the CPU does, and how often it waits."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from recaffe.data.dataset import Dataset
from recaffe.segmentation.config import PredictionConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.tracker import Tracker
from recaffe.segmentation.training.loop import Training
from recaffe.solver.config import SolverConfig
from tests.gpu.pretend import pretend_gpu
from tests.segmentation.small import prepared, recipe, trained

pytestmark = pytest.mark.pretend


@pytest.fixture
def gpu(device, monkeypatch):
    if device.type == "cpu":
        pytest.skip("is about a GPU")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("rule", "width"), [("AdamW", 8), ("Muon", 16)])
def test_the_loss_and_the_scores_follow_the_cpus(rule, width, dataset, tmp_path):
    start, curves = prepared(dataset, tmp_path / "start", width=width), []
    for device in "cpu", "cuda":
        out = trained(replace(recipe(max_iter=5, type=rule), device=device), dataset, start, tmp_path / device)
        losses = [row["smoothed_loss"] for row in json.loads((out / "curves.json").read_text())]
        curves.append([*losses, json.loads((out / "val.json").read_text())[-1]["loss"]])
    np.testing.assert_allclose(*curves, rtol=1e-3)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("config", [PredictionConfig(), PredictionConfig(True, [0.75, 1], window=128)])
def test_prediction_agrees_with_the_cpus(config, dataset, model):
    image = np.tile(Dataset(dataset).splits["val"].image(0), (2, 2, 1))
    on_cpu, on_gpu = (Segmenter.load(model, config, device) for device in ("cpu", "cuda"))
    for (_, expected), (_, found) in zip(on_cpu.scores(image), on_gpu.scores(image), strict=True):
        assert (found.cpu() - expected).norm() < 1e-4 * expected.norm()
    assert (on_cpu.predict(image) == on_gpu.predict(image)).mean() > 0.999


def test_training_waits_for_the_gpu_only_to_display(dataset, start, tmp_path):
    def waits(max_iter):
        plan = recipe(max_iter=max_iter, display=SolverConfig.display, snapshot=0, test_interval=0)
        with pretend_gpu() as gpu:
            out = tmp_path / str(max_iter)
            Training(replace(plan, device="cuda"), Dataset(dataset), start, out, Tracker(), {}).to_the_end()
        return gpu.waits

    assert waits(40) - waits(10) == 30 / SolverConfig.display


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x + torch.ones(2),
        lambda x: x.numpy(),
        lambda x: x.normal_(generator=torch.Generator()),
        lambda x: x.to_mkldnn(),
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_would(misuse):
    with pretend_gpu(), pytest.raises(AssertionError):
        misuse(torch.ones(2, device="cuda") * 2)
