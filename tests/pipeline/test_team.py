"""A project's life on a laptop and a server, through the commands that people type."""

import json
import shutil

import pytest

from recaffe.formats.files import read_json
from tests.workflow.workspaces import (
    commit,
    edit,
    edited_package,
    own_workspace,
    runs_of,
    shell,
    stages_run,
    trainings_in,
)


@pytest.mark.slow
def test_each_training_of_a_projects_life_was_needed(tmp_path):
    laptop, server, trainings = tmp_path / "laptop", tmp_path / "server", {}

    def step(name, root, command, **variables):
        output = shell(root, "sh", "-c", command, **variables)
        trainings[name] = trainings_in(output)
        return output

    def share(sender, receiver, *targets):
        commit(sender)
        shell(sender, "dvc", "push")
        shell(receiver, "git", "pull", str(sender))
        shell(receiver, "dvc", "pull", *targets)

    own_workspace(laptop, laptop / "data/mine")
    shell(tmp_path, "git", "clone", "laptop", "server")
    step("add data", laptop, f"dvc add data/mine && dvc remote add --default store '{tmp_path}/store'")
    step("train", laptop, "dvc repro")

    share(laptop, server, "dvc.yaml")
    assert stages_run(step("pull", server, "dvc repro")) == ["configure"]
    assert not (server / "data/mine").exists() and shell(server, "git", "status", "--porcelain") == ""
    edit(server / "params.yaml", "max_iter: 6", "max_iter: 8")
    step("change a setting", server, "dvc repro")
    adoption = step("sweep", server, "python stages/train.py -m seed=1,2 loss.dice=0.3").splitlines()[-1]
    step("adopt", server, adoption)
    model = (server / "artifacts/train/model.caffemodel").read_bytes()
    assert len(runs_of(server)) == 4, "one for each training, and the sweep's"

    share(server, laptop)
    edit(laptop / "conf/dataset/own.yaml", "foreground", "roof")
    step("rename a class", laptop, "dvc repro")
    assert "roof" in json.loads((laptop / "artifacts/score/metrics.json").read_text())["val"]["per_class"]
    later = edited_package(tmp_path / "later")
    assert stages_run(step("upgrade", laptop, "recaffe upgrade && dvc repro", PYTHONPATH=later)) == ["configure"]
    assert (laptop / "conf/model/next.yaml").exists()

    share(laptop, server)
    shutil.rmtree(server / "scratch")
    assert "pip install -r requirements.txt" in step("pull again", server, "dvc repro 2>&1")
    assert (server / "artifacts/train/model.caffemodel").read_bytes() == model
    assert read_json(server / "artifacts/train/model.json")["classes"] == ["background", "roof"]
    needed = {name: count for name, count in trainings.items() if count}
    assert needed == {
        "train": 1,
        "change a setting": 1,
        "sweep": 2,
    }
