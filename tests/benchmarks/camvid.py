"""Time to accuracy on CamVid, beside segmentation_models.pytorch."""

import json
import os
import sys
from pathlib import Path

from tests.benchmarks import few_labels
from tests.benchmarks.peers import run

PEER = Path(__file__).with_name("camvid_peer.py")


def time_to_accuracy(peers, folder):
    """mean IU on `test` with what `init` chooses; the peer's steps alone get twice our whole train stage's time"""
    if "CAMVID" not in os.environ:
        yield "Not run: set CAMVID to the dataset's folder, and CAMVID_MINUTES to our budgets, such as 4,15."
        return
    flags = few_labels.camvid(folder / "data")
    for minutes in os.environ.get("CAMVID_MINUTES", "4").split(","):
        (folder / minutes).mkdir()
        seconds, steps, scores = few_labels.trained([*flags, "--minutes", minutes], folder / minutes)
        yield f"recaffe: {scores['test']:.3f} in {seconds / 60:.1f} min ({steps} steps)"
        for encoder in "dinov2", "convnext", "mobilenet":
            command = [sys.executable, PEER, Path(os.environ["CAMVID"]).resolve(), encoder, 2 * seconds]
            run(command, folder, PYTHONPATH=str(peers.smp))
            steps, score = json.loads((folder / "result.json").read_text())
            yield f"  the peer with {encoder}: {score:.3f} ({steps} steps)"
