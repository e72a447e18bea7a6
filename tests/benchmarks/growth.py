"""`python -m tests.benchmarks.growth`: each stage's time and peak memory at the usual size, and at ten times that."""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from tests.benchmarks.peers import RECAFFE, run

SMALL_NET = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 32, 32] } } }
layer { name: "score" type: "Convolution" bottom: "data" top: "score"
        convolution_param { num_output: 2 kernel_size: 1 } }
"""
USUAL = {"pairs": 5000, "classes": 100, "iterations": 10_000}
SMALL = {"pairs": 200, "classes": 4, "iterations": 20}


def write_pairs(folder, pairs, classes):
    rng = np.random.default_rng(0)
    for name in "images", "masks":
        (folder / name).mkdir()
    for index in range(pairs):
        regions = ((16 * index + np.arange(16)) % classes).reshape(4, 4)
        cv2.imwrite(folder / f"images/{index}.jpg", rng.integers(0, 256, (32, 32, 3), np.uint8))
        cv2.imwrite(folder / f"masks/{index}.png", regions.repeat(8, 0).repeat(8, 1).astype(np.uint16))


def measure(folder, pairs, classes, iterations):
    write_pairs(folder, pairs, classes)
    runs = {
        "init": run([*RECAFFE, "init", "work", "--images", "images", "--masks", "masks", "--ignore", "none"], folder)
    }
    (folder / "work/net.prototxt").write_text(SMALL_NET)
    solver = {"max_iter": iterations, "batch_size": 1}
    overrides = {"model": {"prototxt": "net.prototxt"}, "solver": solver, "augment": {"crop_size": 16}, "workers": 0}
    (folder / "work/params.yaml").write_text(json.dumps({"dataset": "own", "model": "custom", "overrides": overrides}))
    for stage in "configure", "convert", "mean", "surgery", "train", "score":
        tracked = [] if stage == "configure" else ["tracked=true"]
        runs[stage] = run([sys.executable, f"stages/{stage}.py", *tracked], folder / "work")
    return runs


if __name__ == "__main__":
    for what in sys.argv[1:] or USUAL:
        for size in USUAL[what], 10 * USUAL[what]:
            with tempfile.TemporaryDirectory() as folder:
                runs = measure(Path(folder), **{**SMALL, what: size})
            stages = ", ".join(f"{name} {side.seconds:.1f} s {side.gigabytes:.2f} GB" for name, side in runs.items())
            print(f"{size:,} {what}: {stages}", flush=True)
