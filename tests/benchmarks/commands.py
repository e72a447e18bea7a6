"""The commands that users wait for, as whole processes."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from recaffe.net.hardware import has_bfloat16
from tests.benchmarks.peers import RECAFFE, run
from tests.gpu.scenes import write_scenes

SCRIPT = Path(__file__).with_name("openvino_script.py")
DVC = Path(sys.executable).with_name("dvc")
IMAGES = 700


def trained(folder, preset, **overrides):
    """The seconds of `dvc repro`, in a workspace that is made on first use."""
    if not (workspace := folder / "ours").exists():
        run([*RECAFFE, "init", "ours"], folder)
    overrides["dataset"] = {"shapes": {"train_images": 8, "val_images": 2}}
    choices = {"dataset": "shapes", "model": preset, "solver": "auto", "overrides": overrides}
    (workspace / "params.yaml").write_text(json.dumps(choices))
    return run([DVC, "repro"], workspace).seconds


def predict_and_export(peers, folder):
    """`resnet18` on 700 images of 480×360, beside a short OpenVINO script that runs our export"""
    trained(folder, "resnet18", model={"weights": None}, solver={"max_iter": 30}, augment={"crop_size": 96})
    model = "ours/artifacts/train"
    yield f"export: {run([*RECAFFE, 'export', model, '--out', 'model.onnx'], folder).seconds:.1f} s"
    write_scenes(folder, IMAGES, (480, 360))
    for ours, theirs in [("float32", "f32"), ("fast", "bf16")][: 1 + has_bfloat16(torch.device("cpu"))]:
        commands = (
            [*RECAFFE, "predict", model, "images", "--out", ours, "--precision", ours],
            [sys.executable, SCRIPT, "model.onnx", theirs, "images", theirs],
        )
        rates = [IMAGES / run(command, folder).seconds for command in commands]
        labels = [np.asarray(Image.open(folder / out / f"{IMAGES - 1}.png")) for out in (ours, theirs)]
        if np.mean(labels[0] != labels[1]) > 0.01:
            sys.exit("The two sides' labels differ.")
        yield f"predict, {ours}: {rates[0] / rates[1]:.2f}x   recaffe {rates[0]:.1f} a second, script {rates[1]:.1f}"


def idle_pipeline(peers, folder):
    """`dvc repro` of train and score with next to no work, beside importing torch and MLflow; the best of a few"""
    seconds = min(trained(folder, "tiny", solver={"max_iter": 2, "base_lr": rate}) for rate in (0.1, 0.2, 0.3))
    imports = min(run([sys.executable, "-c", "import torch, mlflow"], folder).seconds for _ in range(3))
    yield f"{seconds / imports:.1f} times the import   recaffe {seconds:.1f} s, the import {imports:.1f} s"
