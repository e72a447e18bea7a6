"""`python -m tests.benchmarks.kills [ROUNDS]`: SIGKILL for `dvc repro` at a random moment of each stage.

Each round must leave the earlier stages' outputs as they were, and end in the unbroken run's weights and scores.
"""

import hashlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.workflow.workspaces import environment, shell, small_workspace

STAGES = ["configure", "convert", "mean", "surgery", "train", "score"]
RESULTS = {"train": "model.caffemodel", "score": "metrics.json"}


def workspace(folder):
    root = small_workspace(folder)
    params = (root / "params.yaml").read_text()
    longer = params.replace("max_iter: 6,", "max_iter: 300,").replace(
        "interval: 3, snapshot: 3", "interval: 40, snapshot: 10"
    )
    (root / "params.yaml").write_text(longer.replace("train_images: 6", "train_images: 150"))
    return root


def repro(root, stage, kill_after=None):
    """The seconds from the stage's start to DVC's end; or None if it was killed before that."""
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        ["dvc", "repro", stage], cwd=root, env=environment(PYTHONUNBUFFERED="1"), start_new_session=True, **pipe
    ) as dvc:
        output = []
        for line in dvc.stdout:
            output.append(line)
            if line.startswith(f"> python stages/{stage}.py"):
                break
        began = time.perf_counter()
        try:
            output.append(dvc.communicate(timeout=kill_after)[0])
        except subprocess.TimeoutExpired:
            os.killpg(dvc.pid, signal.SIGKILL)
            return None
    assert dvc.returncode == 0, "".join(output)
    return time.perf_counter() - began


def digest(root, stage):
    folder = root / "artifacts" / stage
    files = (
        [folder / RESULTS[stage]] if stage in RESULTS else sorted(path for path in folder.rglob("*") if path.is_file())
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def main(rounds, latest=0.95):
    """Returns the number of kills. `latest` is a share of each stage's time, DVC's own work after it included."""
    rng, kills = random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        root = workspace(Path(folder, "unbroken"))
        seconds = {stage: repro(root, stage) for stage in STAGES}
        expected = {stage: digest(root, stage) for stage in STAGES[1:]}
        for number in range(rounds):
            root = workspace(Path(folder, str(number)))
            for index, stage in enumerate(STAGES):
                kills += repro(root, stage, rng.uniform(0, latest) * seconds[stage]) is None
                assert all(digest(root, earlier) == expected[earlier] for earlier in STAGES[1:index]), stage
            shell(root, "dvc", "repro")
            assert {stage: digest(root, stage) for stage in expected} == expected
            assert not list(root.glob("artifacts/.*")), "a partial output is left"
            print(f"Round {number + 1}: the same outputs, after {kills} kills in all", flush=True)
    return kills


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 9)
