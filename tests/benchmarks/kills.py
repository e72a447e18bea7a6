"""`python -m tests.benchmarks.kills [ROUNDS]`: SIGKILL at a random moment of each stage, and of a sweep's jobs.

Each round must leave earlier outputs as they were, and end in the unbroken run's weights, scores and MLflow runs.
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

from tests.workflow.workspaces import client_of, edit, environment, runs_of, shell, small_workspace

STAGES = ["configure", "convert", "mean", "surgery", "train", "score"]
RESULTS = {"train": "model.caffemodel", "score": "metrics.json"}
SWEEP = ["python", "stages/train.py", "-m", "seed=2,3"]
SWEEP_PHASES = {"#0 :": "Training on", "Training on": "The best model by", "The best model by": "val: mean_iu"}
"""What a sweep prints when each begins and ends: preparing, training and scoring."""


def workspace(folder):
    params = small_workspace(folder) / "params.yaml"
    edit(params, "max_iter: 6,", "max_iter: 120,")
    edit(params, "interval: 3, snapshot: 3", "interval: 40, snapshot: 10")
    edit(params, "train_images: 6", "train_images: 150")
    return folder


def run(root, command, start, end=None, kill_after=None):
    """The seconds from a line with `start` to one with `end`, or to the last; or None if it was killed."""
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    variables = environment(PYTHONUNBUFFERED="1")
    with subprocess.Popen(command, cwd=root, env=variables, start_new_session=True, **pipe) as process:
        output = lines_up_to(start, process.stdout)
        began = time.perf_counter()
        try:
            if kill_after is not None:
                process.wait(kill_after)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None
        output += lines_up_to(end, process.stdout)
        seconds = time.perf_counter() - began
        output += process.stdout.read()
    assert process.returncode == 0, output
    return seconds


def lines_up_to(words, lines):
    text = ""
    for line in lines:
        text += line
        if words and words in line:
            break
    return text


def repro(root, stage, kill_after=None):
    seconds = run(root, ["dvc", "repro", stage], f"> python stages/{stage}.py", kill_after=kill_after)
    if (lock := root / "dvc.lock").exists() and not lock.stat().st_size:
        print("DVC was killed as it rewrote dvc.lock, which is deleted as the manual says", flush=True)
        lock.unlink()
    return seconds


def digest(folder):
    stage = folder.name
    files = [folder / RESULTS[stage]] if stage in RESULTS else sorted(filter(Path.is_file, folder.rglob("*")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def outcome(root):
    """The tracked outputs, those of the sweep's jobs, and each MLflow run with the iterations of its curves."""
    sweep, client = max(root.glob("scratch/runs/*"), key=lambda path: path.name), client_of(root)
    runs = [
        (each.info.status, {point.step for point in client.get_metric_history(each.info.run_id, key)})
        for each in runs_of(root)
        for key in ("train/loss", "val/mean_iu", "final/val/mean_iu")
    ]
    jobs = [digest(sweep / job / stage) for job in "01" for stage in RESULTS]
    return {stage: digest(root / "artifacts" / stage) for stage in STAGES[1:]} | {"jobs": jobs, "runs": runs}


def main(rounds, latest=0.95, phases=tuple(SWEEP_PHASES)):
    """Returns the number of kills. `latest` is a share of each stage's time, DVC's own work after it included."""
    rng, kills = random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        root = workspace(Path(folder, "unbroken"))
        seconds = {stage: repro(root, stage) for stage in STAGES}
        seconds[phases[0]] = run(root, SWEEP, phases[0], SWEEP_PHASES[phases[0]])
        expected = outcome(root)
        for seed, start in enumerate(phases[1:], 4):
            seconds[start] = run(root, [*SWEEP[:-1], f"seed={seed}"], start, SWEEP_PHASES[start])

        for number in range(rounds):
            root = workspace(Path(folder, str(number)))
            for index, stage in enumerate(STAGES):
                kills += repro(root, stage, rng.uniform(0, latest) * seconds[stage]) is None
                assert all(digest(root / "artifacts" / done) == expected[done] for done in STAGES[1:index]), stage
            shell(root, "dvc", "repro")
            for start in [*phases, "#1 :"]:
                kills += run(root, SWEEP, start, kill_after=rng.uniform(0, latest) * seconds.get(start, 1)) is None
                if not list(root.glob("scratch/sweep-*.json")):  # It has ended before the kill.
                    break
            else:
                shell(root, *SWEEP)
            assert outcome(root) == expected
            assert not [*root.glob("artifacts/.*"), *root.glob("scratch/runs/*/*/.[!h]*")], "a partial output is left"
            print(f"Round {number + 1}: the same outputs, after {kills} kills in all", flush=True)
    return kills


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 9)
