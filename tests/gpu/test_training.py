import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from recaffe.data.config import DatasetConfig
from recaffe.data.dataset import Dataset
from recaffe.data.store.conversion import convert_dataset
from recaffe.data.store.mean import write_dataset_mean
from recaffe.segmentation.config import ModelConfig
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.evaluation import evaluate
from recaffe.segmentation.tracker import Tracker
from recaffe.segmentation.training.loop import Training
from tests.gpu.presets import preset
from tests.segmentation.small import prepared, recipe, trained
from tests.segmentation.training.test_loop import Crash, at, crash, result

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu")]

CPU_MEAN_IU, SEED_NOISE = 0.951, 0.01
"""Of the default pipeline."""


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("all shapes")
    convert_dataset(DatasetConfig(), folder)
    write_dataset_mean(folder, folder)
    return folder


@pytest.mark.parametrize("rule", ["AdamW", "Muon"])
def test_the_loss_follows_the_cpus_in_bfloat16(rule, dataset, start, tmp_path):
    curves, on_cpu = [], recipe(max_iter=5, type=rule)
    for plan in on_cpu, replace(on_cpu, device="cuda", precision="bfloat16"):
        out = trained(plan, dataset, start, tmp_path / plan.device)
        curves.append([row["smoothed_loss"] for row in json.loads((out / "curves.json").read_text())])
    np.testing.assert_allclose(*curves, rtol=0.05)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_default_training_reaches_the_cpus_score_and_has_it_on_the_cpu(precision, shapes, tmp_path):
    start = prepared(shapes, tmp_path / "start", ModelConfig(width=32))
    out = trained(replace(preset("scratch"), device="cuda", precision=precision), shapes, start, tmp_path)
    best = max(row["mean_iu"] for row in json.loads((out / "val.json").read_text()))
    print(f"In {precision}, val mean IU is {best:.4f}, and on a CPU {CPU_MEAN_IU}")
    assert best > CPU_MEAN_IU - SEED_NOISE
    on_cpu = evaluate(Segmenter.load(out, device="cpu"), Dataset(shapes).splits["val"])
    assert on_cpu.scores.mean_iu == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(("architecture", "rule", "iter_size"), [("tiny", "AdamW", 2), ("resnet18", "Muon", 1)])
def test_a_crashed_run_resumes_to_the_same_bytes(architecture, rule, iter_size, precision, dataset, tmp_path):
    start = prepared(dataset, tmp_path / "start", architecture=architecture, width=32)
    settings = replace(recipe(type=rule, iter_size=iter_size), device="cuda", precision=precision)
    unbroken = trained(settings, dataset, start, tmp_path / "unbroken")
    with pytest.raises(Crash):
        trained(settings, dataset, start, tmp_path / "broken", at(9, crash))
    assert result(trained(settings, dataset, start, tmp_path / "broken")) == result(unbroken)


def test_training_waits_for_the_gpu_only_to_display_and_at_its_end(dataset, start, tmp_path, recwarn):
    waits = []
    for max_iter in 20, 120:
        plan = replace(recipe(max_iter=max_iter, display=10, snapshot=0, test_interval=0), device="cuda")
        run = Training(plan, Dataset(dataset), start, tmp_path / str(max_iter), Tracker(), {})
        run.solver.step(5)
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with pytest.warns(UserWarning) as caught:
                run.to_the_end()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        waits.append(sum("synchronizing" in str(warning.message) for warning in caught))
    assert waits[1] - waits[0] <= 100 // 10
