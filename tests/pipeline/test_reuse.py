"""What must not train again, and what must, with the real stages."""

import gc
import json
import shutil
import signal
import sys
from importlib import metadata

import pytest
import torch

from recaffe.formats.files import read_json
from recaffe.segmentation.scoring import report as scoring
from recaffe.solver.solver import Solver
from recaffe.workflow.identity import Identity
from tests.workflow.workspaces import edit, job_of, own_workspace, run_script, run_tracked, runs_of, shell, trainings_in

WEIGHTS = "artifacts/train/model.caffemodel"
CLASSES = "conf/dataset/own.yaml"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    run_tracked(own_workspace(root, root / "data/mine"))
    return root


@pytest.fixture
def root(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / trained.name)


def override(root, line):
    edit(root / "params.yaml", "overrides:\n", f"overrides:\n  {line}\n")


def test_the_model_and_its_run_say_what_trained_it(root, capsys):
    run_script(root, "train", "seed=2", "device=cpu", "precision=float32")
    assert "Training on cpu in float32" in capsys.readouterr().out

    facts, tags = read_json(root / "artifacts/train/model.json")["trained_with"], runs_of(root)[0].data.tags
    assert facts.items() >= read_json(root / ".recaffe/manifest.json")["written_by"].items()
    assert (facts["recaffe"], facts["torch"]) == (metadata.version("recaffe"), metadata.version("torch"))
    assert facts["installed_from"] and "auto" not in (facts["device"], facts["precision"])
    assert {key: tags[f"trained_with.{key}"] for key in facts} == facts


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (CLASSES, '"foreground"', '"roof", colour: "#102030"'),
        ("params.yaml", "display: 2", "display: 1"),
        ("params.yaml", "snapshot: 3", "snapshot: 2, keep_snapshots: 5"),
        ("params.yaml", "overrides:\n", f"overrides:\n  device: {'cuda' if torch.cuda.is_available() else 'cpu'}\n"),
        ("stages/train.py", "def build", "# A comment.\ndef build"),
        ("stages/surgery.py", "    steps.prepare", "    print('Preparing')\n    steps.prepare"),
    ],
)
def test_what_decides_no_weight_trains_nothing_and_keeps_the_run(trained, root, file, old, new, capsys):
    edit(root / file, old, new)
    run_tracked(root)
    assert trainings_in(capsys.readouterr().out) == 0
    assert (root / WEIGHTS).read_bytes() == (trained / WEIGHTS).read_bytes()
    run, *rescored = runs_of(root)
    assert run.info.run_id == runs_of(trained)[0].info.run_id
    assert [each.data.tags["trained_in_run"] for each in rescored] == [run.info.run_id] * (file == CLASSES)
    classes = read_json(root / "artifacts/train/model.json")["classes"]
    assert classes == ["background", "roof" if file == CLASSES else "foreground"]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (CLASSES, "val_fraction: ", "val_fraction: 0.7 #"),
        ("params.yaml", "test_interval: 3", "test_interval: 2"),
        ("params.yaml", "width: 8", "width: 8, mean: [1, 2, 3]"),
        ("stages/train.py", "    steps.train", "    stage.config.solver.base_lr /= 2\n    steps.train"),
    ],
)
def test_what_may_decide_one_trains_again_and_going_back_does_not(root, file, old, new, capsys):
    for before, after, trainings in (old, new, 1), (new, old, 0):
        edit(root / file, before, after)
        run_tracked(root)
        assert trainings_in(capsys.readouterr().out) == trainings


def test_a_processor_that_draws_other_starting_weights_trains_nothing(root):
    edit(root / CLASSES, '"foreground"', '"roof"')
    output = shell(root, "python", "stages/train.py", ATEN_CPU_CAPABILITY="default")
    assert trainings_in(output) == 0


def test_a_signal_while_scoring_costs_only_the_scoring(root, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(scoring, "evaluate", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
        run_script(root, "train", "seed=2")
    run_script(root, "train", "seed=2")
    assert trainings_in(capsys.readouterr().out) == 1
    _, run = runs_of(root)
    assert run.info.status == "FINISHED" and "final/val/mean_iu" in run.data.metrics


def test_a_truncated_model_is_never_the_result(trained, root, capsys):
    for path in root.glob("**/model.caffemodel"):
        path.write_bytes(path.read_bytes()[:1000])
    run_tracked(root)
    assert "It is now in scratch/damaged" in capsys.readouterr().out
    assert (root / WEIGHTS).read_bytes() == (trained / WEIGHTS).read_bytes()


@pytest.mark.slow
def test_a_lost_dvc_lock_trains_nothing(trained, root):
    assert not (root / "dvc.lock").exists()
    assert trainings_in(shell(root, "dvc", "repro")) == 0
    assert (root / WEIGHTS).read_bytes() == (trained / WEIGHTS).read_bytes()


def test_a_failed_configure_leaves_all_as_it_was(root):
    before = (root / "resolved.yaml").read_text()
    override(root, "sead: 2")
    with pytest.raises(AssertionError, match='Did you mean "seed"'):
        shell(root, "dvc", "repro")
    assert (root / "resolved.yaml").read_text() == before and (root / WEIGHTS).exists()


def test_a_sweep_keeps_no_net_of_an_earlier_job(root, monkeypatch):
    def count_solvers(*arguments, construct=Solver.__init__):
        alive.append(sum(type(each) is Solver for each in gc.get_objects()))
        construct(*arguments)

    alive = []
    monkeypatch.setattr(Solver, "__init__", count_solvers)
    gc.collect()
    gc.disable()
    try:
        run_script(root, "train", "-m", "seed=2,3,4")
    finally:
        gc.enable()
    assert alive == [alive[0]] * 3


@pytest.mark.parametrize("moment", ["load", "step"])
def test_an_edit_to_an_own_loss_during_a_sweep_is_never_stored_as_other_code(moment, root, capsys):
    sys.modules.pop("factor", None)  # Another workspace's.
    (root / "stages/factor.py").write_text("FACTOR = 1\n")
    change = "Path(factor.__file__).write_text('FACTOR = 0.0\\n')"
    lines = ["from pathlib import Path", "import factor", change * (moment == "load"), "def loss(scores, *_):"]
    lines += [f"    {change}" * (moment == "step"), "    return factor.FACTOR * scores.std()"]
    (root / "stages/mine.py").write_text("\n".join(lines))
    sweep = "-m", "loss.function=stages/mine.py:loss", "seed=5,6"
    with pytest.raises(SystemExit, match="2 of 2 jobs" if moment == "load" else "1 of 2 jobs"):
        run_script(root, "train", *sweep)
    assert "was changed while this ran" in capsys.readouterr().err
    run_script(root, "train", *sweep)
    curves = [json.loads(path.read_text()) for path in root.glob("scratch/runs/*/*/train/curves.json")]
    assert [rows[-1]["smoothed_loss"] for rows in curves] == [0, 0]


def test_a_folds_model_is_not_reused_once_other_groups_have_changed_the_fold(root):
    (root / "data/mine/val.txt").write_text("3\n")
    listed = "dataset.val_fraction=0", "+dataset.split_lists={val: val.txt}", "folds=2"
    (root / "data/mine/sites.csv").write_text("image,site,day\n0,a,a\n1,a,b\n2,b,a\n3,b,b\n")
    by_site, by_day = (
        Identity.of(job_of(root, *listed, f"dataset.group='sites.csv:{column}'")) for column in ("site", "day")
    )
    assert by_site.differences(by_day) == ["data"]


def test_folds_warn_of_a_starting_model_that_has_seen_their_images(root, capsys):
    shutil.copytree(root / "artifacts/train", root / "data/round-1")
    run_script(root, "train", "model.weights=data/round-1", "folds=2")
    assert "has probably learned from this fold's images" in capsys.readouterr().err
