import os
import threading

import pytest

from recaffe.workflow.tracking import machine
from recaffe.workflow.tracking.machine import watching_machine
from tests.segmentation.small import Recorder


def watched(monkeypatch, wait_s=30):
    monkeypatch.setattr(machine, "FIRST_AFTER_S", 0.01)
    arrived = threading.Event()
    log = Recorder(lambda *_: arrived.set())
    with watching_machine(log):
        arrived.wait(wait_s)
    return {key.removeprefix("system/"): points[1] for key, points in log.metrics.items()}


@pytest.fixture
def program(tmp_path):
    os.environ["PATH"] = str(tmp_path)
    return tmp_path / "nvidia-smi"


def test_each_gpu_shows_what_it_measures(program, monkeypatch):
    program.write_text("#!/bin/sh\necho '0, 97, 1000, 350.25'\necho '1, 0, 0, [N/A]'\n")
    program.chmod(0o755)
    assert {key: value for key, value in watched(monkeypatch).items() if key.startswith("gpu")} == {
        "gpu_0_utilization_percentage": 97,
        "gpu_0_memory_usage_megabytes": 1048.6,
        "gpu_0_power_usage_watts": 350.2,
        "gpu_1_utilization_percentage": 0,
        "gpu_1_memory_usage_megabytes": 0,
    }


def test_a_machine_without_a_gpu_shows_its_cpu_and_memory(program, monkeypatch):
    load = watched(monkeypatch)
    assert {key.split("_")[0] for key in load} == {"cpu", "system"} and 0 < load["system_memory_usage_percentage"] < 100


def test_mlflows_own_switch_turns_it_off(monkeypatch):
    os.environ["MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING"] = "false"
    assert watched(monkeypatch, 0.2) == {}
