"""How busy the machine is, under MLflow's names for system metrics. MLflow's own monitor would bypass the outbox."""

import itertools
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from recaffe.segmentation.tracker import Tracker

FIRST_AFTER_S, EVERY_S = 2, 10
SWITCH = "MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING"

_GPU_FIELDS = {
    "utilization.gpu": ("utilization_percentage", 1),
    "memory.used": ("memory_usage_megabytes", 2**20 / 10**6),
    "power.draw": ("power_usage_watts", 1),
}
"""By nvidia-smi's name for each: MLflow's, and the factor between their units."""


@contextmanager
def watching_machine(tracker: Tracker) -> Iterator[None]:
    """Within the block, a thread logs the load."""
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=[tracker, done], daemon=True)
    if os.environ.get(SWITCH, "").lower() not in ("false", "0"):
        watcher.start()
    try:
        yield
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()


def _watch(tracker: Tracker, done: threading.Event) -> None:
    psutil.cpu_percent()  # Each call gives the mean since the one before.
    for step in itertools.count(1):
        if done.wait(FIRST_AFTER_S if step == 1 else EVERY_S):
            return
        memory = psutil.virtual_memory()
        load = {
            "cpu_utilization_percentage": psutil.cpu_percent(),
            "system_memory_usage_megabytes": (memory.total - memory.available) / 10**6,
            "system_memory_usage_percentage": memory.percent,
            **_gpu_load(),
        }
        tracker.log_metrics({f"system/{key}": round(value, 1) for key, value in load.items()}, step)


def _gpu_load() -> dict[str, float]:
    """Of each NVIDIA card. The program comes with their driver."""
    query = ["nvidia-smi", f"--query-gpu=index,{','.join(_GPU_FIELDS)}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return {}
    load = {}
    for index, *values in (line.split(",") for line in answer.stdout.splitlines()):
        for (name, factor), value in zip(_GPU_FIELDS.values(), values, strict=False):
            with suppress(ValueError):  # A card says "[N/A]" for what it does not measure.
                load[f"gpu_{int(index)}_{name}"] = float(value) * factor
    return load
