import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from recaffe.data.augmentation import AugmentConfig
from recaffe.errors import ConfigError, TrainingError
from recaffe.fcn import training
from recaffe.fcn.config import LossConfig
from recaffe.fcn.scores import Scores
from recaffe.formats.prototxt import read_net, read_solver
from recaffe.formats.weights import read_weights
from recaffe.net.loading import load_weights
from recaffe.solver.solver import Solver
from tests.fcn.small import Recorder, recipe, trained


class Crash(Exception):
    pass


def at(iteration, action):
    return Recorder(lambda metrics, step: action() if step == iteration else None)


def crash():
    raise Crash


def result(folder):
    return [(folder / name).read_bytes() for name in ("model.caffemodel", "curves.json", "val.json")]


def test_curves_and_pictures_are_logged_up_to_the_last_iteration(dataset, start, tmp_path):
    log = Recorder()
    trained(recipe(max_iter=7, display=1, average_loss=3, test_interval=5), dataset, start, tmp_path, log)
    assert list(log.metrics["train/images_per_s"]) == list(log.metrics["train/lr"]) == [1, 2, 3, 4, 5, 6, 7]
    assert list(log.metrics["val/mean_iu"]) == [step for _, step in log.images] == [5, 7]
    assert log.metrics["train/smoothed_loss"][7] == pytest.approx(
        np.mean([log.metrics["train/loss"][i] for i in (5, 6, 7)])
    )
    assert log.metrics["train/lr"][7] == pytest.approx(0.01 * (1 - 6 / 7) ** 0.9)


def test_the_loss_falls(dataset, start, tmp_path):
    out = trained(recipe(max_iter=60, test_interval=0, snapshot=0), dataset, start, tmp_path)
    curve = [row["smoothed_loss"] for row in json.loads((out / "curves.json").read_text())]
    assert curve[-1] < 0.8 * curve[0]


@pytest.mark.parametrize("rule", ["AdamW", "Muon"])
@pytest.mark.parametrize(("seed", "stop"), [(1, 3), (2, 4), (3, 6), (4, 9), (5, 12)])
def test_a_crashed_run_resumes_to_the_same_bytes_with_any_workers(seed, stop, rule, dataset, start, tmp_path):
    settings = replace(recipe(type=rule, iter_size=1 + seed % 2), seed=seed)
    unbroken = trained(settings, dataset, start, tmp_path / "unbroken")
    with pytest.raises(Crash):
        trained(settings, dataset, start, tmp_path / "broken", at(stop, crash))
    assert result(trained(replace(settings, workers=seed - 1), dataset, start, tmp_path / "broken")) == result(unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_iteration_under_way(number, dataset, start, tmp_path, capsys):
    with pytest.raises(KeyboardInterrupt):
        trained(recipe(), dataset, start, tmp_path, at(5, lambda: os.kill(os.getpid(), number)))
    resumed = trained(recipe(), dataset, start, tmp_path)
    assert "Resuming from iteration 6" in capsys.readouterr().out
    assert result(resumed) == result(trained(recipe(), dataset, start, tmp_path / "unbroken"))


@pytest.mark.parametrize("suffix", ["caffemodel", "solverstate", "json"])
def test_a_damaged_snapshot_gives_way_to_the_one_before(suffix, dataset, start, tmp_path, capsys):
    with pytest.raises(Crash):
        trained(recipe(), dataset, start, tmp_path, at(10, crash))
    newest = tmp_path / f"work/model_iter_8.{suffix}"
    newest.write_bytes(newest.read_bytes()[: newest.stat().st_size // 2])
    resumed = trained(recipe(), dataset, start, tmp_path)
    assert "Resuming from iteration 4" in capsys.readouterr().out
    assert result(resumed) == result(trained(recipe(), dataset, start, tmp_path / "unbroken"))


def test_snapshots_are_bounded_and_the_last_is_handed_over(dataset, start, tmp_path):
    out = trained(recipe(snapshot=1, test_interval=1), dataset, start, tmp_path)
    assert len(list((tmp_path / "work").glob("*.solverstate"))) == 2
    assert len(list((tmp_path / "work").glob("best*"))) <= 2
    assert sorted(os.listdir(out / "snapshots")) == ["model_iter_12.caffemodel", "model_iter_12.solverstate"]


def test_the_model_is_the_best_by_val(dataset, start, tmp_path, monkeypatch):
    hits, evaluate = iter([2, 6, 4]), training.evaluate

    def scripted(*arguments, **options):
        return replace(evaluate(*arguments, **options), scores=Scores(1 + next(hits) * np.eye(5)))

    monkeypatch.setattr(training, "evaluate", scripted)
    out = trained(recipe(test_interval=4), dataset, start, tmp_path)
    np.testing.assert_equal(*map(read_weights, (out / "model.caffemodel", tmp_path / "work/model_iter_8.caffemodel")))


def test_a_loss_that_is_not_finite_leaves_no_model(dataset, start, tmp_path):
    with pytest.raises(TrainingError, match=r"(not finite|nan|inf) at iteration \d+"):
        trained(recipe(type="SGD", base_lr=1e9), dataset, start, tmp_path)
    assert not os.listdir(tmp_path / "out")


def test_whole_images_train_one_at_a_time_or_padded(dataset, start, tmp_path):
    for batch_size in 1, 3:
        settings = replace(recipe(max_iter=3, batch_size=batch_size), augment=AugmentConfig(crop_size=0))
        assert (trained(settings, dataset, start, tmp_path / str(batch_size)) / "model.caffemodel").exists()


def test_bfloat16_follows_float32(dataset, start, tmp_path):
    losses = []
    for precision in "float32", "bfloat16":
        log = Recorder()
        trained(replace(recipe(max_iter=4), precision=precision), dataset, start, tmp_path / precision, log)
        losses.append(list(log.metrics["train/loss"].values()))
    assert losses[0] != losses[1]
    np.testing.assert_allclose(*losses, rtol=0.03)


def test_the_saved_solver_repeats_the_run_and_the_deploy_net_is_stock(dataset, start, model, monkeypatch):
    monkeypatch.chdir(model)
    solver = Solver(read_solver("solver.prototxt"))
    load_weights(solver.net, start / "model.caffemodel")
    solver.step(1)
    assert solver.smoothed_loss == json.loads((model / "curves.json").read_text())[0]["smoothed_loss"]
    assert not any("Segmentation" in layer.type for layer in read_net("deploy.prototxt").layer)


def test_class_weights_must_fit_the_classes(dataset, start, tmp_path):
    with pytest.raises(ConfigError, match="class_weights has 2 values for 5 classes"):
        trained(replace(recipe(), loss=LossConfig(class_weights=[1, 2])), dataset, start, tmp_path)
