"""What the train stage spends beside its steps. As a script in a workspace, it runs that stage under stopwatches."""

import json
import runpy
import sys
import time
from collections import Counter
from pathlib import Path

CHOICES = {
    "The default pipeline": {"dataset": "shapes", "model": "tiny", "overrides": {}},
    "resnet18, 200 iterations with a snapshot every 50": {
        "dataset": "shapes",
        "model": "resnet18",
        "overrides": {"model": {"weights": None}, "solver": {"max_iter": 200, "snapshot": 50}},
    },
}


def beside_the_steps(peers, folder):
    """shares of the training loop's time; MLflow's thread counts in full, though it runs beside the steps"""
    from tests.benchmarks.peers import RECAFFE, run

    run([*RECAFFE, "init", "ours"], folder)
    workspace = folder / "ours"
    for title, choices in CHOICES.items():
        (workspace / "params.yaml").write_text(json.dumps({"solver": "auto", **choices}))
        run([Path(sys.executable).with_name("dvc"), "repro", "surgery"], workspace)
        run([sys.executable, __file__, "tracked=true"], workspace)
        seconds = json.loads((workspace / "seconds.json").read_text())
        whole = seconds.pop("loop")
        parts = ", ".join(f"{name} {part / whole:.1%}" for name, part in seconds.items())
        yield f"{title}: {sum(seconds.values()) / whole:.1%} of {whole:.0f} s   {parts}"


def train_under_stopwatches():
    from recaffe.data.batches.prefetching import Prefetcher
    from recaffe.segmentation.training.loop import Training
    from recaffe.solver.solver import Solver
    from recaffe.workflow.tracking.tracker import MlflowTracker

    seconds = Counter()

    def watch(owner, method, name, clock=time.perf_counter):
        inner = getattr(owner, method)

        def timed(*arguments):
            began = clock()
            result = inner(*arguments)
            seconds[name] += clock() - began
            return result

        setattr(owner, method, timed)

    watch(Training, "to_the_end", "loop")
    watch(Prefetcher, "__getitem__", "waiting for data")
    watch(Training, "_log_curves", "logging")
    watch(MlflowTracker, "_keep_sending", "logging", time.thread_time)
    watch(Solver, "snapshot", "snapshots")
    sys.argv[0] = "stages/train.py"
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        Path("seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    train_under_stopwatches()
