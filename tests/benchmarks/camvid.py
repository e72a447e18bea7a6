"""Time to accuracy on CamVid, beside segmentation_models.pytorch's FPN on the same encoder."""

import json
import os
import sys
from pathlib import Path

from tests.benchmarks.peers import RECAFFE, run

PEER = Path(__file__).with_name("camvid_peer.py")


def train_ours(root, folder, iterations):
    """The train stage's seconds, from its start-up to its last file, and the mean IU on `test`."""
    overrides = {"dataset": {"root": root}, "solver": {"max_iter": iterations, "test_interval": 0}}
    choices = {"dataset": "camvid", "model": "resnet18", "solver": "auto", "overrides": overrides}
    (folder / "params.yaml").write_text(json.dumps(choices))
    dvc = Path(sys.executable).with_name("dvc")
    run([dvc, "repro", "surgery"], folder)
    seconds = run([sys.executable, "stages/train.py", "tracked=true"], folder).seconds
    run([sys.executable, "stages/score.py", "tracked=true"], folder)
    return seconds, json.loads((folder / "artifacts/score/metrics.json").read_text())["test"]["mean_iu"]


def time_to_accuracy(peers, folder):
    """mean IU on `test`, with twice our whole train stage's time for the peer's steps alone"""
    if "CAMVID" not in os.environ:
        yield "Not run: set CAMVID to the dataset's folder, and CAMVID_ITERATIONS to our budgets, such as 1100,4000."
        return
    root = str(Path(os.environ["CAMVID"]).resolve())
    run([*RECAFFE, "init", "ours"], folder)
    for iterations in map(int, os.environ.get("CAMVID_ITERATIONS", "1100,4000").split(",")):
        seconds, ours = train_ours(root, folder / "ours", iterations)
        run([peers.smp, PEER, root, 2 * seconds], folder)
        steps, theirs = json.loads((folder / "result.json").read_text())
        yield (
            f"recaffe {ours:.3f} in {seconds / 60:.1f} min ({iterations} steps), "
            f"FPN {theirs:.3f} in {2 * seconds / 60:.1f} min ({steps} steps)"
        )
