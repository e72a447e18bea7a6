import os
import shutil
import sys
import textwrap
from pathlib import Path

import joblib
import pytest

from recaffe.formats.files import read_json
from tests.workflow.workspaces import builds, client_of, edit, run_script, run_tracked, runs_of, score_by, shell


def statuses(project):
    return {run.info.run_name: run.info.status for run in runs_of(project)}


def models(project):
    return [read_json(path) for path in sorted(project.glob("scratch/runs/*/*/train/model.caffemodel"))]


def test_a_sweep_ends_with_a_ranking_and_the_way_to_track_the_winner(project, capsys):
    run_script(project, "train", "-m", "model=tiny", "solver.base_lr=0.2,0.7,0.4")
    output = capsys.readouterr().out
    table = output[output.index("val mean IU") :].splitlines()[1:4]
    assert [line.split()[:2] for line in table] == [["1", "0.7000"], ["2", "0.4000"], ["0", "0.2000"]]
    assert "the noise is unknown" in output
    assert output.endswith("training it again:\n  dvc exp run -S model=tiny -S ++overrides.solver.base_lr=0.7\n")


def test_the_best_mean_beats_the_best_single_run_on_the_terminal_and_in_the_sweeps_own_run(project, capsys):
    score_by(project, "{0: {1: 0.9, 2: 0.3}, 0.5: {1: 0.72, 2: 0.68}}[config.loss.dice][config.seed]")
    run_script(project, "train", "-m", "loss.dice=0,0.5", "seed=1,2")
    output, command = capsys.readouterr().out, "dvc exp run -S ++overrides.loss.dice=0.5"
    assert "2,3  0.7000 ± 0.0283  dice=0.5\n 0,1  0.6000 ± 0.4243  dice=0\n" in output
    assert "within the noise" in output
    assert output.endswith(f"without training it again:\n  {command}\n")

    parent = runs_of(project)[0]
    assert parent.data.metrics == {"best/val/mean_iu": pytest.approx(0.7)}
    assert (parent.data.tags["best"], parent.data.tags["adopt"]) == ("dice=0.5", command)
    ranking = Path(client_of(project).download_artifacts(parent.info.run_id, "ranking.txt")).read_text()
    assert output.endswith(ranking) and "0.7000 ± 0.0283" in ranking
    assert textwrap.dedent(parent.data.tags["mlflow.note.content"]) == ranking.rstrip()


def test_the_adopting_command_says_truly_whether_it_trains(project, capsys):
    run_script(project, "train", "-m", "solver.base_lr=0.2", "seed=2,3")
    assert "trains it once more, with seed 1:\n" in capsys.readouterr().out
    builds(project)
    edit(project / "params.yaml", "overrides: {}", "overrides: {solver: {base_lr: 0.2}}")
    run_tracked(project)
    assert "train" in builds(project)

    run_script(project, "train", "-m", "seed=2,3")
    assert capsys.readouterr().out.endswith("without training it again:\n  dvc exp run\n")


def test_settings_are_compared_over_folds_and_adopted_without_them(project, capsys):
    score_by(project, "{0: [0.9, 0.3], 0.5: [0.72, 0.68]}[config.loss.dice][config.fold]")
    run_script(project, "train", "-m", "folds=2", "fold=0,1", "loss.dice=0,0.5")
    output = capsys.readouterr().out
    assert "1,3  0.7000 ± 0.0283  dice=0.5" in output and "over 2 folds" in output
    assert output.endswith("trains it once more, without folds:\n  dvc exp run -S ++overrides.loss.dice=0.5\n")
    assert builds(project).count("convert") == 1


def test_a_chain_over_folds_is_not_adopted_since_its_start_has_seen_val(project, capsys):
    run_script(project, "train", "-m", "chain=true", "folds=2", "solver.base_lr=0.1,0.2")
    assert capsys.readouterr().out.endswith("run the chain again without folds.\n")


def test_scores_on_different_images_are_not_ranked_against_each_other(project, capsys):
    run_script(project, "train", "-m", "dataset.shapes.val_images=1,2", "dataset.shapes.train_images=2,3")
    output = capsys.readouterr().out
    assert "scored on different images" in output
    tables = [part.splitlines()[1:3] for part in output.split("val mean IU")[1:]]
    assert [[row.split()[0] for row in table] for table in tables] == [["0", "1"], ["2", "3"]]
    assert not runs_of(project)[0].data.metrics and "adopt" not in runs_of(project)[0].data.tags


def test_a_sweep_in_hydras_config_names_its_runs_too(project):
    with (project / "conf/config.yaml").open("a") as config:
        config.write("  sweeper: {params: {solver.base_lr: '0.1,0.2'}}\n")
    run_script(project, "train", "-m", "augment.mirror=false")
    assert list(statuses(project)) == ["sweep base_lr=0.1,0.2 mirror=false", "0: base_lr=0.1", "1: base_lr=0.2"]


def test_datasets_and_models_can_be_swept_and_each_input_is_built_once(project):
    run_script(project, "train", "-m", "dataset.shapes.train_images=4,5", "model=tiny,resnet18")
    built = builds(project)
    assert [built.count(stage) for stage in ("convert", "mean", "surgery", "train", "score")] == [2, 2, 4, 4, 4]
    assert len({model["rate"] for model in models(project)}) == 2, "the solver follows the model"
    assert not (project / "artifacts").exists()


def test_a_failed_job_loses_no_other_and_is_all_that_the_same_command_repeats(project):
    (project / "fail-2").touch()
    with pytest.raises(SystemExit, match="1 of 3 jobs failed"):
        run_script(project, "train", "-m", "seed=1,2,3")
    assert statuses(project) == {
        "sweep seed=1,2,3": "FAILED",
        "0: seed=1": "FINISHED",
        "1: seed=2": "FAILED",
        "2: seed=3": "FINISHED",
    }

    (project / "fail-2").unlink()
    builds(project)
    run_script(project, "train", "-m", "seed=1,2,3")
    assert builds(project) == ["train", "score"]
    assert [run.info.status for run in runs_of(project)] == ["FINISHED"] * 4


def test_an_interrupted_sweep_says_so_and_goes_on_under_the_same_parent(project, capsys):
    (project / "interrupt-2").touch()
    with pytest.raises(SystemExit, match="130"):
        run_script(project, "train", "-m", "seed=1,2,3")
    assert statuses(project) == {"sweep seed=1,2,3": "KILLED", "0: seed=1": "FINISHED", "1: seed=2": "KILLED"}
    assert "dvc exp run" not in capsys.readouterr().out

    (project / "interrupt-2").unlink()
    builds(project)
    edit(project / "params.yaml", "model: tiny", "model:   'tiny' # For now.")
    run_script(project, "train", "-m", "seed=1,2,3")
    assert builds(project).count("train") == 2
    parent, *children = runs_of(project)
    assert [child.data.tags["mlflow.parentRunId"] for child in children] == [parent.info.run_id] * 3


def test_a_sweep_reuses_the_models_of_others_and_leaves_their_runs_where_they_are(project):
    run_tracked(project)
    builds(project)
    run_script(project, "train", "-m", "seed=1,2")
    assert builds(project).count("train") == 1
    tracked, parent, borrower, trainer = runs_of(project)
    assert "mlflow.parentRunId" not in tracked.data.tags
    assert borrower.data.tags["trained_in_run"] == tracked.info.run_id
    assert {run.data.tags["mlflow.parentRunId"] for run in (borrower, trainer)} == {parent.info.run_id}


def test_each_job_of_a_chain_starts_from_the_model_before(project):
    run_script(project, "train", "-m", "chain=true", "model=fcn32s,fcn16s,fcn8s", "solver=paper")
    first, second, third = models(project)
    assert [model["rate"] for model in (first, second, third)] == [1e-10, 1e-12, 1e-14]
    assert first["from"][0] == "hf:"
    assert [model["from"] for model in (second, third)] == [[job, "train", "model.caffemodel"] for job in "01"]


@pytest.mark.slow
def test_a_chains_winner_is_adopted_without_training_and_without_scratch(project, capsys):
    run_script(project, "train", "-m", "chain=true", "solver.base_lr=0.1,0.2")
    shell(project, "sh", "-c", capsys.readouterr().out.splitlines()[-1])
    assert builds(project).count("train") == 2
    assert read_json(project / "artifacts/train/model.caffemodel") == models(project)[1]
    assert list(project.glob("data/*/deploy.prototxt")), "surgery reads a timm encoder's options from it"
    shutil.rmtree(project / "scratch")
    assert "scratch" not in (project / "params.yaml").read_text() + (project / "dvc.lock").read_text()
    shell(project, "dvc", "repro")
    assert builds(project) == []


def test_each_seed_has_its_own_chain_and_a_broken_one_does_not_go_on_from_other_weights(project):
    (project / "fail-1").touch()
    with pytest.raises(SystemExit, match="2 of 4 jobs failed"):
        run_script(project, "train", "-m", "chain=true", "solver.base_lr=0.1,0.2", "seed=1,2")
    assert builds(project).count("train") == 3
    assert [model["from"] for model in models(project)] == [None, ["1", "train", "model.caffemodel"]]


def test_a_sweep_of_scoring_borrows_the_tracked_model_and_leaves_its_run_alone(project):
    run_tracked(project)
    builds(project)
    run_script(project, "score", "-m", "prediction.flip=false,true")
    assert builds(project) == ["score", "score"]
    tracked, _, *children = runs_of(project)
    assert [run.data.tags["prediction.flip"] for run in (tracked, *children)] == ["false", "false", "true"]


TWO_PRETENDED_GPUS = """\
import os, sys

if {"joblib.externals.loky.backend.popen_loky_posix", "submitit.core._submit"} & set(sys.orig_argv):
    import torch
    from recaffe.net import gpus

    gpus.gpu_count = lambda: 0 if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else 2
    gpus.gpu_fault = lambda index: None
    torch.cuda.set_device = lambda index: setattr(torch.cuda, "current_device", lambda: index)
"""
MEETING_ON_GPUS = """\
    import time
    from recaffe.net.hardware import choose_device

    (PROJECT / f'began-{config.solver.base_lr}').write_text(str(choose_device(config.device)))
    deadline = time.monotonic() + 120
    while len(list(PROJECT.glob('began-*'))) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
"""


@pytest.mark.parametrize(
    "launcher", ["joblib hydra.launcher.n_jobs=2", pytest.param("submitit_local", marks=pytest.mark.slow)]
)
def test_jobs_side_by_side_share_the_cores_the_gpus_a_new_store_and_their_inputs(root, launcher, monkeypatch):
    for name in "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES":
        monkeypatch.delitem(os.environ, name, raising=False)
    (root.parent / "sitecustomize.py").write_text(TWO_PRETENDED_GPUS)
    edit(root / "stages/train.py", "    shutil.copy(", f"{MEETING_ON_GPUS}    shutil.copy(")
    overrides = f"hydra/launcher={launcher} solver.base_lr=0.1,0.2 precision=float32".split()
    path = os.pathsep.join(filter(None, [str(root.parent), os.environ.get("PYTHONPATH")]))
    shell(root, sys.executable, "stages/train.py", "-m", *overrides, PYTHONPATH=path)
    assert sorted(file.read_text() for file in root.glob("began-*")) == ["cuda:0", "cuda:1"]
    assert sorted(builds(root)) == ["convert", "mean", "score", "score", "surgery", "train", "train"]
    parent, *children = runs_of(root)
    assert sorted(child.data.metrics["val/mean_iu"] for child in children) == [0.1, 0.2]
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {parent.info.run_id}
    half = max(joblib.cpu_count(only_physical_cores=True) // 2, 1)
    assert [model["threads"] for model in models(root)] == [str(half)] * 2
