"""`python -m tests.benchmarks.clips`: does `val` foretell the score on unseen clips?

Ten generated clips of ten frames, under random names, are split by default and with `group: none`. Thirty other clips
are `test`. Each seed has other clips.
"""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from recaffe.data.sources.shapes import draw_scene
from tests.benchmarks.peers import RECAFFE, run

SIDE = 128
SEEDS = 5


def write_clip(folder, split, frames, random):
    """A camera drifts over four scenes side by side, and each frame has its own noise."""
    scenes = [draw_scene(random) for _ in range(4)]
    image, label = (
        np.vstack([np.hstack([scene[part][:96, :96] for scene in scenes[row : row + 2]]) for row in (0, 2)])
        for part in (0, 1)
    )
    start, end = random.integers(192 - SIDE, size=(2, 2))
    for top, left in np.linspace(start, (start + end) / 2, frames).astype(int):
        name, window = f"{random.integers(2**40):x}.png", np.s_[top : top + SIDE, left : left + SIDE]
        frame = (image[window] + random.normal(0, 4, (SIDE, SIDE, 3))).clip(0, 255).astype(np.uint8)
        for kind, picture in ("images", frame), ("masks", label[window]):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(folder / kind / split / name, picture)


def scores(folder, group):
    run([*RECAFFE, "init", group, "--images", "images", "--masks", "masks", "--group", group], folder)
    overrides = {"solver": {"max_iter": 300, "test_interval": 300}}
    (folder / group / "params.yaml").write_text(json.dumps({"dataset": "own", "model": "tiny", "overrides": overrides}))
    run([sys.executable, "-m", "dvc", "repro"], folder / group)
    metrics = json.loads((folder / group / "artifacts/score/metrics.json").read_text())
    return [metrics[split]["mean_iu"] for split in ("val", "test")]


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:] or range(SEEDS)):
        with tempfile.TemporaryDirectory() as name:
            random = np.random.default_rng(seed)
            for split, frames in [("train", 10)] * 10 + [("test", 2)] * 30:
                write_clip(Path(name), split, frames, random)
            for group in "auto", "none":
                val, unseen = scores(Path(name), group)
                print(f"seed {seed}, group {group}: val {val:.3f}, unseen {unseen:.3f}", flush=True)
