import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError
from recaffe.segmentation.config import LossConfig
from recaffe.segmentation.tracker import Tracker
from recaffe.segmentation.training.loop import Training
from tests.segmentation.small import Recorder, recipe, trained
from tests.segmentation.training.test_loop import Crash, at, crash, result

MANUAL = (Path(__file__).parents[3] / "docs/training.md").read_text()


@pytest.fixture
def with_code(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")

    def plan(code, loss=None, augment=None, **solver):
        (tmp_path / "mine.py").write_text(code)
        made = recipe(**solver)
        made.loss.function, made.augment.function = (name and f"{tmp_path}/mine.py:{name}" for name in (loss, augment))
        return made

    return plan


def test_the_manuals_examples_train_and_resume_to_the_same_bytes(with_code, dataset, start, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    plan = with_code(code, "smoothed", "weathered")
    unbroken = result(trained(plan, dataset, start, tmp_path / "unbroken"))
    with pytest.raises(Crash):
        trained(plan, dataset, start, tmp_path / "broken", at(6, crash))
    assert result(trained(replace(plan, workers=0), dataset, start, tmp_path / "broken")) == unbroken
    for alone in {"loss": "smoothed"}, {"augment": "weathered"}:
        assert result(trained(with_code(code, **alone), dataset, start, tmp_path / next(iter(alone)))) != unbroken


def test_an_own_cross_entropy_trains_as_ours_does(with_code, dataset, start, tmp_path):
    code = "import torch\ndef f(s, y, ignored): return torch.nn.functional.cross_entropy(s, y, ignore_index=ignored)"
    logs = Recorder(), Recorder()
    trained(with_code(code, "f", max_iter=3), dataset, start, tmp_path / "own", logs[0])
    trained(replace(recipe(max_iter=3), loss=LossConfig(class_balance=0, dice=0)), dataset, start, tmp_path, logs[1])
    assert logs[0].metrics["train/loss"] == pytest.approx(logs[1].metrics["train/loss"], rel=1e-4)


def test_an_augmentation_sees_red_first(with_code, dataset, start, tmp_path):
    plan = with_code("def f(image, label, seed):\n    image[..., 0] = 9\n    return image, label", augment="f")
    data = Training(plan, Dataset(dataset), start, tmp_path / "out", Tracker(), {}).solver.net.layers[0]
    assert np.unique(data.sampler.sample(0, 0)[0][..., 2]) == 9


@pytest.mark.parametrize(
    ("key", "code", "message"),
    [
        ("loss", "def g(): pass", 'no function "f"'),
        ("loss", "import nowhere", r"mine\.py:1: ModuleNotFoundError"),
        ("loss", "def f(s, y, i):\n    return 1 / 0", r"loss\.function failed at .*mine\.py:2: ZeroDivisionError"),
        ("loss", "def f(s, y, i): return s.mean().detach()", "one number"),
        ("loss", "def f(s, y, i): return s", "one number"),
        ("augment", "def f(x, y, seed): return x / 255, y", "image of float64.*not normalised"),
        ("augment", "def f(x, y, seed): return x[1:], y[1:]", "47×48×3"),
        ("augment", "def f(x, y, seed): return x, y // 2", "neither a class nor 255"),
        ("augment", "import random\ndef f(x, y, seed): return x // random.randint(1, 99), y", "two results"),
    ],
)
def test_a_mistake_is_named(key, code, message, with_code, dataset, start, tmp_path):
    with pytest.raises(ConfigError, match=message):
        trained(with_code(code, **{key: "f"}), dataset, start, tmp_path)
