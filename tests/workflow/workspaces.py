"""Workspaces for tests, and ways to run their stages."""

import io
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from recaffe.cli.main import main as recaffe
from recaffe.workflow import config
from recaffe.workflow.installation import wheel
from recaffe.workflow.job import Job
from recaffe.workflow.places import Places
from recaffe.workflow.scripts import Scripts
from recaffe.workflow.tracking import store
from recaffe.workflow.workspace.creation import new_files, write_workspace
from tests.workflow import warm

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
import shutil
from pathlib import Path

from recaffe.errors import TrainingError
from recaffe.formats.files import read_json, write_json
from recaffe.workflow import run_stage, steps

PROJECT = Path(os.environ.get("DVC_ROOT") or Path(__file__).parents[1])


def build(stage):
    with (PROJECT / "builds.log").open("a") as log:
        print(Path(__file__).stem, file=log)
    config, out = stage.config, stage.out
{body}

if __name__ == "__main__":
    run_stage(__file__, build)
"""
TOY_BODIES = {
    "convert": "    steps.convert_dataset(config, out=out)\n",
    "mean": "    steps.compute_mean(dataset=stage.input('convert'), out=out)\n",
    "surgery": """\
    weights = config.model.weights
    write_json(out / 'model.caffemodel', {'name': config.model.name, 'from': weights and Path(weights).parts[-3:]})
    write_json(out / 'model.json', {'mean': [0, 0, 0], 'classes': ['a'], 'palette': [[0, 0, 0]]})
    write_json(out / 'report.json', {})
    (out / 'deploy.prototxt').write_text(f'layer {{ name: "{config.model.name}" type: "Input" top: "data" }}')
""",
    "train": """\
    stage.tracker.log_metrics({'train/loss': 1}, 1)
    if (PROJECT / f'fail-{config.seed}').exists():
        raise TrainingError('The loss is not finite.')
    if (PROJECT / f'interrupt-{config.seed}').exists():
        raise KeyboardInterrupt
    shutil.copy(stage.input('surgery') / 'model.json', out)
    (out / 'deploy.prototxt').write_text((stage.input('surgery') / 'deploy.prototxt').read_text())
    net, threads = read_json(stage.input('surgery') / 'model.caffemodel'), os.environ.get('OMP_NUM_THREADS')
    write_json(out / 'model.caffemodel', {**net, 'rate': config.solver.base_lr, 'threads': threads})
""",
    "score": """\
    score = read_json(stage.input('train') / 'model.caffemodel')['rate']
    stage.tracker.log_metrics({'val/mean_iu': score}, 1)
    write_json(out / 'metrics.json', {'val': {'mean_iu': score}})
""",
}
TOY_SCRIPTS = {f"stages/{stage}.py": TOY_STAGE.replace("{body}", body) for stage, body in TOY_BODIES.items()}
FEW_SHAPES = "name: shapes\nlayout: shapes\nshapes: {train_images: 2, val_images: 1}\n"


def workspace_with(folder, texts):
    write_workspace(folder, new_files() | {name: text.encode() for name, text in texts.items()})
    return folder


def small_workspace(folder):
    return workspace_with(folder, {"params.yaml": SMALL_PARAMS})


def known_times():
    """Spares `init` the seconds that it takes to time a transformer."""
    from recaffe.segmentation.training import timing

    return mock.patch.object(timing, "time_model", return_value=timing.Timing(0.5, 0.2, 128, True, False))


def own_workspace(folder, data):
    """As `recaffe init` writes it for a few pairs, which are put in `data`, but with a short training."""
    write_pairs(data, 4)
    with known_times():
        assert recaffe(["init", str(folder), "--images", str(data / "photos"), "--masks", str(data / "masks")]) == 0
    (folder / "params.yaml").write_text(re.sub("  d(evice|ataset): .*\n", "", SMALL_PARAMS).replace("shapes", "own"))
    return folder


def toy_workspace(folder):
    return workspace_with(folder, {**TOY_SCRIPTS, "conf/dataset/shapes.yaml": FEW_SHAPES})


def write_toy_stages(root):
    for name, text in TOY_SCRIPTS.items():
        (root / name).write_text(text)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def score_by(root, expression):
    """Makes a toy training's score that function of its `config`."""
    edit(root / "stages/train.py", "'rate': config.solver.base_lr", f"'rate': {expression}")


def builds(root):
    """The toy stages that have run since the last call."""
    log = root / "builds.log"
    stages = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return stages


def job_of(root, *overrides):
    return Job(Places(root), Scripts(root), config.compose(root, overrides), root / "scratch" / "job")


def run_script(root, stage, *arguments, **variables):
    """In this process. A failure raises SystemExit with the message."""
    script = str(root / "stages" / f"{stage}.py")
    with (
        mock.patch.multiple(sys, argv=[script, *arguments], path=list(sys.path)),
        mock.patch.dict(os.environ, environment(**variables), clear=True),
        chdir(root),
    ):
        runpy.run_path(script, run_name="__main__")


def run_tracked(root, **variables):
    """What `dvc repro --force` does, which is the most that `dvc repro` can."""
    run_script(root, "configure", **variables)
    for stage in TOY_BODIES:
        shutil.rmtree(root / "artifacts" / stage, ignore_errors=True)
        run_script(root, stage, "tracked=true", **variables)


def environment(**changes):
    """With this Python first on the PATH, and without the developer's own MLflow server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "DVC_"))}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    identity = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    return {**kept, **identity, "PATH": path, **changes}


def shell(root, *command, **variables):
    """Stages start warm, unless the test sets variables for them."""
    variables = variables or {"PATH": os.pathsep.join([warm.folder(), environment()["PATH"]])}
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


def trainings_in(output):
    """How many began, or went on."""
    return output.count("Training on ")


def stages_run(output):
    return re.findall(r"Running stage '(\w+)'", output)


def commit(root):
    shell(root, "git", "add", "--all")
    shell(root, "git", "commit", "--allow-empty", "--message", "Go on")


def edited_package(folder):
    """A PYTHONPATH with the next recaffe, which has gained a comment in each module and a preset."""
    name, archive = wheel()
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    for path in folder.glob("recaffe/**/*.py"):
        path.write_text(f"{path.read_text()}# Since {name}\n")
    presets = folder / "recaffe/workflow/template/conf/model"
    shutil.copy(presets / "tiny.yaml", presets / "next.yaml")
    return str(folder)
