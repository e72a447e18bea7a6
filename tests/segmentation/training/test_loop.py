import errno
import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from recaffe.data.batches.augmentation import AugmentConfig
from recaffe.data.dataset import Dataset
from recaffe.errors import ConfigError, FormatError, ReadError, TrainingError
from recaffe.formats import schema
from recaffe.formats.prototxt import read_net, read_solver
from recaffe.formats.solver_state import read_solver_state
from recaffe.formats.weights import read_weights, write_weights
from recaffe.net.loading import load_weights
from recaffe.net.network import outline
from recaffe.segmentation.config import LossConfig
from recaffe.segmentation.model_folder import ModelCard
from recaffe.segmentation.models import architectures
from recaffe.segmentation.prediction.segmenter import Segmenter
from recaffe.segmentation.scoring.confusion import Scores
from recaffe.segmentation.training import loop as training
from recaffe.segmentation.training.checkpoints import Record
from recaffe.segmentation.training.recipe import learning_net, train_net
from recaffe.solver.rules import is_narrow_convolution
from recaffe.solver.solver import Solver
from tests.segmentation.small import Recorder, recipe, trained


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
    newest = tmp_path / f"out/checkpoints/model_iter_8.{suffix}"
    newest.write_bytes(newest.read_bytes()[: newest.stat().st_size // 2])
    resumed = trained(recipe(), dataset, start, tmp_path)
    assert "Resuming from iteration 4" in capsys.readouterr().out
    assert len(list(resumed.glob("checkpoints/damaged/model_iter_8.*"))) == 5, "three files, and two digests"
    assert result(resumed) == result(trained(recipe(), dataset, start, tmp_path / "unbroken"))


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
@pytest.mark.parametrize("unreadable", ["*.solverstate", "model_iter_*.caffemodel", "model_iter_*.json", "best_*"])
def test_a_file_that_cannot_be_read_just_now_is_not_taken_for_damaged(
    unreadable, number, dataset, start, tmp_path, monkeypatch, capsys
):
    with pytest.raises(Crash):
        trained(recipe(), dataset, start, tmp_path, at(10, crash))
    before, real_open = sorted(tmp_path.rglob("*")), Path.open

    def failing_open(path, *arguments, **options):
        if path.match(unreadable):
            raise OSError(number, os.strerror(number))
        return real_open(path, *arguments, **options)

    with monkeypatch.context() as outage, pytest.raises(ReadError, match=os.strerror(number)):
        outage.setattr(Path, "open", failing_open)
        trained(recipe(), dataset, start, tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
    trained(recipe(), dataset, start, tmp_path)
    assert "Resuming from iteration 8" in capsys.readouterr().out


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def cut_between_layers(path):
    net = read_net(path)
    del net.layer[10:]
    write_weights(path, net, read_weights(path))


@pytest.mark.parametrize("damage", [cut_in_half, cut_between_layers, Path.unlink])
def test_a_damaged_best_model_is_made_again_from_the_snapshot_before_it(damage, dataset, start, tmp_path, capsys):
    with pytest.raises(Crash):
        trained(recipe(), dataset, start, tmp_path, at(10, crash))
    damage(tmp_path / "out/checkpoints/best_iter_6.caffemodel")
    resumed = trained(recipe(), dataset, start, tmp_path)
    assert "Resuming from iteration 4" in capsys.readouterr().out
    assert result(resumed) == result(trained(recipe(), dataset, start, tmp_path / "unbroken"))


def with_val_scores(monkeypatch, *hits):
    hits, evaluate = iter(hits), training.evaluate

    def scripted(*arguments, **options):
        return replace(evaluate(*arguments, **options), scores=Scores(1 + next(hits) * np.eye(5)))

    monkeypatch.setattr(training, "evaluate", scripted)


def test_a_best_model_that_no_snapshot_leads_to_gives_way_to_a_later_one(dataset, start, tmp_path, monkeypatch, capsys):
    with_val_scores(monkeypatch, 9, 1, 1, 2, 5)
    settings = recipe(test_interval=3, snapshot=2)
    with pytest.raises(Crash):
        trained(settings, dataset, start, tmp_path, at(11, crash))
    cut_in_half(tmp_path / "out/checkpoints/best_iter_3.caffemodel")
    out = trained(settings, dataset, start, tmp_path)
    assert "among the iterations from 10 on" in capsys.readouterr().out
    np.testing.assert_equal(*map(read_weights, (out / "model.caffemodel", out / "snapshots/model_iter_12.caffemodel")))


def test_a_best_model_that_is_damaged_while_training_is_not_handed_over(dataset, start, tmp_path, monkeypatch):
    with_val_scores(monkeypatch, 9, 1)
    best = tmp_path / "out/checkpoints/best_iter_6.caffemodel"
    with pytest.raises(FormatError, match="best_iter_6"):
        trained(recipe(), dataset, start, tmp_path, at(10, lambda: cut_in_half(best)))


@pytest.mark.parametrize(("stop", "weights"), [(5, "model_iter_4"), (10, "best_iter_6")])
def test_an_interrupted_runs_folder_is_a_model_folder(stop, weights, dataset, start, tmp_path):
    with pytest.raises(Crash):
        trained(recipe(), dataset, start, tmp_path, at(stop, crash))
    model = Segmenter.load(tmp_path / "out", device="cpu")
    np.testing.assert_equal(model.net.weights(), read_weights(tmp_path / f"out/checkpoints/{weights}.caffemodel"))
    assert model.card.trained_with == {"recaffe": "a test", "device": "cpu", "precision": "float32"}


def test_snapshots_are_bounded_and_the_last_is_handed_over(dataset, start, tmp_path):
    out = trained(recipe(snapshot=1, test_interval=1), dataset, start, tmp_path)
    assert len(list((out / "checkpoints").glob("*.solverstate"))) == 2
    assert len(list((out / "checkpoints").glob("best*.caffemodel"))) <= 3, "theirs, and the best before the older one"
    assert sorted(os.listdir(out / "snapshots")) == ["model_iter_12.caffemodel", "model_iter_12.solverstate"]


def test_the_model_is_the_best_by_val(dataset, start, tmp_path, monkeypatch):
    with_val_scores(monkeypatch, 2, 6, 4)
    out = trained(recipe(test_interval=4), dataset, start, tmp_path)
    np.testing.assert_equal(*map(read_weights, (out / "model.caffemodel", out / "checkpoints/model_iter_8.caffemodel")))


def test_a_loss_that_is_not_finite_leaves_no_model(dataset, start, tmp_path):
    with pytest.raises(TrainingError, match=r"(not finite|nan|inf) at iteration \d+"):
        trained(recipe(type="SGD", base_lr=1e9), dataset, start, tmp_path)
    assert not (tmp_path / "out/model.caffemodel").exists()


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


@pytest.mark.parametrize("file", ["model_iter_8.caffemodel", "model_iter_8.solverstate", "best_iter_6.caffemodel"])
def test_one_changed_bit_among_the_numbers_is_damage_too(file, dataset, start, tmp_path, capsys):
    expected = (trained(recipe(), dataset, start, tmp_path / "unbroken") / "model.caffemodel").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        trained(recipe(), dataset, start, tmp_path, Recorder(lambda _, step: step == 7 and signal.raise_signal(2)))
    path = tmp_path / "out/checkpoints" / file
    content = bytearray(path.read_bytes())
    arrays = read_solver_state(path).history if "state" in file else read_weights(path)["conv1"]
    content[content.index(arrays[0].tobytes())] ^= 1
    path.write_bytes(content)
    assert (trained(recipe(), dataset, start, tmp_path) / "model.caffemodel").read_bytes() == expected
    assert "Resuming from iteration 4" in capsys.readouterr().out


@pytest.mark.parametrize("stop", [5, 8])
def test_patience_ends_a_run_at_the_same_iteration_after_a_crash(stop, dataset, start, tmp_path, monkeypatch):
    def scripted(run, bar, score=training.Training._score_val):
        value = {2: 0.3, 4: 0.5, 6: 0.4, 8: 0.5}.get(run.solver.iter, 0.9)
        monkeypatch.setattr(Scores, "mean_iu", value)
        score(run, bar)

    monkeypatch.setattr(training.Training, "_score_val", scripted)
    settings = recipe(test_interval=2, patience=2, snapshot=3)
    unbroken = trained(settings, dataset, start, tmp_path / "unbroken")
    assert [row["iteration"] for row in json.loads((unbroken / "val.json").read_text())] == [2, 4, 6, 8]
    assert (unbroken / "snapshots/model_iter_8.solverstate").exists()
    with pytest.raises(Crash):
        trained(settings, dataset, start, tmp_path / "broken", at(stop, crash))
    assert result(trained(settings, dataset, start, tmp_path / "broken")) == result(unbroken)


def test_a_fold_is_trained_without_the_images_that_it_is_scored_on(dataset, start, tmp_path):
    run = training.Training(replace(recipe(), folds=3, fold=1), Dataset(dataset), start, tmp_path, Recorder(), {})
    trained_on = run.solver.net.layers[0].sampler.split.names
    assert (len(trained_on), len(run.val)) == (10, 5) and set(trained_on).isdisjoint(run.val.names)


@pytest.mark.parametrize(("timed", "is_told"), [(0, False), (1e-6, False), (1000, True)])
def test_a_far_faster_machine_is_told_that_its_schedule_is_short(timed, is_told, dataset, start, tmp_path, capsys):
    trained(recipe(max_iter=2, step_seconds=timed), dataset, start, tmp_path)
    assert ("This schedule is short for this machine" in capsys.readouterr().out) == is_told


def test_muon_leaves_a_classifier_to_adamw_however_many_classes_it_has():
    deploy, plan = architectures.resnet(classes=20, depth=18, width=64), recipe(type="Muon")
    shapes = [{"dim": [1, 3, 32, 32]}, {"dim": [1, 1, 32, 32]}]
    source = schema.LayerParameter(type="Input", top=["data", "true_label"], input_param={"shape": shapes})
    net = outline(learning_net(plan, source, deploy, [1] * 20, ignore_label=255))
    by_muon = {layer.name for layer in net.layers if layer.blobs and is_narrow_convolution(layer.blobs[0])}
    assert "decoder4.mix" in by_muon and by_muon.isdisjoint({"classifier", "detail_classifier"})


@pytest.mark.parametrize(("asked", "is_kept"), [(0, True), (128, True), (400, False)])
def test_a_crop_that_would_be_mostly_padding_shrinks(asked, is_kept, dataset, start):
    plan, data = recipe(), Dataset(dataset)
    plan.augment.crop_size = asked
    net = train_net(plan, read_net(start / "deploy.prototxt"), ModelCard.read(start), data)
    side, longest = (
        net.layer[0].segmentation_data_param.crop_size,
        max(max(label.shape) for _, label in map(data.splits["train"].__getitem__, range(12))),
    )
    assert side == asked if is_kept else 32 <= side <= longest


def test_a_snapshot_keeps_the_best_model_from_before_its_own_scoring(dataset, start, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Record, "best_iteration", latest_scoring)
    run = recipe(test_interval=4, snapshot=8, keep_snapshots=1)
    with pytest.raises(Crash):
        trained(run, dataset, start, tmp_path, at(10, crash))
    trained(run, dataset, start, tmp_path)
    said = capsys.readouterr().out
    assert "Resuming from iteration 8" in said and "damaged" not in said


def latest_scoring(record, by=np.inf):
    return max((int(row["iteration"]) for row in record.val if row["iteration"] <= by), default=None)
