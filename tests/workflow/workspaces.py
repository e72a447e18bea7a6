"""Workspaces for tests, and ways to run their stages."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from recaffe.workflow import config, store
from recaffe.workflow.job import Job
from recaffe.workflow.workspace import template, write_workspace

SMALL_PARAMS = """\
dataset: shapes
model: tiny
solver: auto
overrides:
  device: cpu
  dataset: {shapes: {train_images: 6, val_images: 2}}
  model: {width: 8}
  augment: {crop_size: 64}
  solver: {max_iter: 6, batch_size: 2, display: 2, test_interval: 3, snapshot: 3}
"""

# For tests of the workflow alone: stages that take no time, and note each build in builds.log.
TOY_STAGE = """\
import os
from pathlib import Path

from recaffe.errors import TrainingError
from recaffe.formats.files import read_json, write_json
from recaffe.workflow.command import run_stage
from recaffe.workflow.runs import scoring_run, training_run


def build(job, out):
    with (job.project / "builds.log").open("a") as log:
        print(Path(__file__).stem, file=log)
    config = job.config
{body}

if __name__ == "__main__":
    run_stage(__file__)
"""
TOY_BODIES = {
    "convert": "    write_json(out / 'dataset.json', {'images': config.dataset.shapes.train_images})\n",
    "mean": "    write_json(out / 'mean.json', read_json(job.input('convert') / 'dataset.json'))\n",
    "surgery": "    write_json(out / 'net.json', {'name': config.model.name, 'from': config.model.weights})\n",
    "train": """\
    with training_run(job, out) as tracker:
        tracker.log_metrics({'train/loss': 1}, 1)
        if (job.project / f'fail-{config.seed}').exists():
            raise TrainingError('The loss is not finite.')
        if (job.project / f'interrupt-{config.seed}').exists():
            raise KeyboardInterrupt
        net = read_json(job.input('surgery') / 'net.json')
        threads = os.environ.get('OMP_NUM_THREADS')
        write_json(out / 'model.caffemodel', {**net, 'rate': config.solver.base_lr, 'threads': threads})
""",
    "score": """\
    with scoring_run(job) as tracker:
        score = read_json(job.input('train') / 'model.caffemodel')['rate']
        tracker.log_metrics({'val/mean_iu': score}, 1)
        write_json(out / 'metrics.json', {'val': {'mean_iu': score}})
""",
}


def small_workspace(folder):
    write_workspace(folder, {**template(), "params.yaml": SMALL_PARAMS})
    return folder


def toy_workspace(folder):
    scripts = {f"stages/{stage}.py": TOY_STAGE.replace("{body}", body) for stage, body in TOY_BODIES.items()}
    write_workspace(folder, {**template(), **scripts})
    return folder


def builds(root):
    """The toy stages that have run since the last call."""
    log = root / "builds.log"
    stages = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return stages


def job_of(root, *overrides):
    return Job(root, config.compose(root, overrides), root / "scratch" / "job")


def run_script(root, stage, *arguments):
    """In this process. A failure raises SystemExit with the message."""
    script = str(root / "stages" / f"{stage}.py")
    with mock.patch.object(sys, "argv", [script, *arguments]), mock.patch.dict(os.environ, environment(), clear=True):
        runpy.run_path(script, run_name="__main__")


def run_tracked(root):
    """What `dvc repro` runs in a new workspace."""
    run_script(root, "configure")
    for stage in TOY_BODIES:
        run_script(root, stage, "tracked=true")


def environment(**changes):
    """With this Python first on the PATH, and without the developer's own MLflow server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "DVC_"))}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    identity = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    return {**kept, **identity, "PATH": path, **changes}


def shell(root, *command, **variables):
    result = subprocess.run(command, cwd=root, env=environment(**variables), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def client_of(root):
    with mock.patch.dict(os.environ, environment(), clear=True):
        return store.connect(root)


def runs_of(root):
    """The oldest first."""
    client = client_of(root)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client.search_runs(experiments, order_by=["attributes.start_time ASC"])


def write_pairs(folder, count, size=(72, 96)):
    """photos/ and masks/, with a bright square on each noisy image."""
    random = np.random.default_rng(0)
    for name in "photos", "masks":
        (folder / name).mkdir(parents=True)
    for index in range(count):
        mask = np.zeros(size, np.uint8)
        mask[10 + index : 40, 20:50] = 255
        image = random.integers(0, 100, (*size, 3), np.uint8) + mask[..., None] // 2
        Image.fromarray(image).save(folder / "photos" / f"{index}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{index}.png")
