import os
import shutil
import sys

import joblib
import pytest

from recaffe.formats.files import read_json
from tests.workflow.workspaces import builds, edit, run_script, run_tracked, runs_of, shell


def statuses(project):
    return {run.info.run_name: run.info.status for run in runs_of(project)}


def models(project):
    return [read_json(path) for path in sorted(project.glob("scratch/runs/*/*/train/model.caffemodel"))]


def test_a_sweep_ends_with_a_ranking_and_the_way_to_track_the_winner(project, capsys):
    run_script(project, "train", "-m", "model=tiny", "solver.base_lr=0.2,0.7,0.4")
    output = capsys.readouterr().out
    table = output[output.index("val mean IU") :].splitlines()[1:4]
    assert [line.split()[:2] for line in table] == [["1", "0.7000"], ["2", "0.4000"], ["0", "0.2000"]]
    assert "dvc exp run -S model=tiny -S ++overrides.solver.base_lr=0.7" in output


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


def test_an_interrupted_sweep_says_so_and_goes_on_under_the_same_parent(project):
    (project / "interrupt-2").touch()
    with pytest.raises(SystemExit, match="130"):
        run_script(project, "train", "-m", "seed=1,2,3")
    assert statuses(project) == {"sweep seed=1,2,3": "KILLED", "0: seed=1": "FINISHED", "1: seed=2": "KILLED"}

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


def test_a_chains_winner_is_adopted_without_training_and_without_scratch(project, capsys):
    run_script(project, "train", "-m", "chain=true", "solver.base_lr=0.1,0.2")
    shell(project, "sh", "-c", capsys.readouterr().out.splitlines()[-1])
    assert builds(project).count("train") == 2
    assert read_json(project / "artifacts/train/model.caffemodel") == models(project)[1]
    shutil.rmtree(project / "scratch")
    assert "scratch" not in (project / "params.yaml").read_text() + (project / "dvc.lock").read_text()
    shell(project, "dvc", "repro")
    assert builds(project) == []


def test_a_broken_chain_does_not_go_on_from_other_weights(project):
    (project / "fail-1").touch()
    with pytest.raises(SystemExit, match="2 of 2 jobs failed"):
        run_script(project, "train", "-m", "chain=true", "seed=1,2")
    assert builds(project).count("train") == 1


def test_a_sweep_of_scoring_borrows_the_tracked_model_and_leaves_its_run_alone(project):
    run_tracked(project)
    builds(project)
    run_script(project, "score", "-m", "prediction.flip=false,true")
    assert builds(project) == ["score", "score"]
    tracked, _, *children = runs_of(project)
    assert [run.data.tags["prediction.flip"] for run in (tracked, *children)] == ["false", "false", "true"]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_jobs_side_by_side_share_the_cores_a_new_store_and_their_inputs(root, launcher, monkeypatch):
    monkeypatch.delitem(os.environ, "OMP_NUM_THREADS", raising=False)
    shell(root, sys.executable, "stages/train.py", "-m", f"hydra/launcher={launcher}", "solver.base_lr=0.1,0.2")
    assert sorted(builds(root)) == ["convert", "mean", "score", "score", "surgery", "train", "train"]
    parent, *children = runs_of(root)
    assert sorted(child.data.metrics["val/mean_iu"] for child in children) == [0.1, 0.2]
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {parent.info.run_id}
    half = max(joblib.cpu_count(only_physical_cores=True) // 2, 1)
    assert [model["threads"] for model in models(root)] == [str(half)] * 2
