"""Machines whose GPU torch cannot use, played by a script in the place of nvidia-smi."""

import os
from types import SimpleNamespace

import pytest
import torch

from recaffe.errors import ConfigError
from recaffe.net import gpus
from recaffe.net.hardware import choose_device
from recaffe.tools.nets import gpu_or_cpu

CPU = torch.device("cpu")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def answering(answer, status=0, build="13.0"):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", build)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    gpus._unseen_card.cache_clear()
    yield answering
    gpus._unseen_card.cache_clear()


@pytest.mark.parametrize(
    ("answer", "status", "build", "message"),
    [
        ("NVIDIA A100, 535.104.05, 8.0", 0, "13.0", "A100, driver 535.104.05.*built for CUDA 13.0.*whl/cu126"),
        ("NVIDIA A100, 580.1, 8.0", 0, None, "built for the CPU alone.*whl/cu130"),
        ("Tesla V100, 580.1, 7.0", 0, None, "whl/cu126"),
        ("NVIDIA GeForce RTX 5090, 570.86, 12.0", 0, "13.0", "Update the driver to 580"),
        ("Tesla T4, 515.1, 7.5", 0, "13.0", "Update the driver to 580"),
        ('Field "compute_cap" is not a valid field to query.', 2, "13.0", "driver is too old"),
        ("Failed to initialize NVML: Driver/library version mismatch", 18, "13.0", "Restart"),
    ],
)
def test_an_unusable_gpu_stops_training_and_only_warns_shorter_work(answer, status, build, message, machine, caplog):
    machine(answer, status, build)
    for ask in lambda: choose_device("auto", for_long=True), lambda: choose_device("cuda"), lambda: gpu_or_cpu(0):
        with pytest.raises(ConfigError, match=message):
            ask()
    assert choose_device("cpu", for_long=True) == CPU and not caplog.text
    assert choose_device("auto") == CPU and "Running on the CPU" in caplog.text


@pytest.mark.parametrize(
    ("answer", "status", "visible"),
    [("No devices were found", 6, None), ("NVIDIA-SMI has failed", 9, None), ("NVIDIA A100, 535.1, 8.0", 0, "")],
)
def test_a_machine_without_a_gpu_or_that_hides_it_uses_the_cpu(answer, status, visible, machine, monkeypatch):
    machine(answer, status)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert choose_device("auto", for_long=True) == gpu_or_cpu(0) == CPU


@pytest.mark.parametrize(
    ("capability", "codes", "remedy"),
    [
        ((7, 0), "sm_75 sm_80 sm_120 compute_120", "whl/cu126"),
        ((12, 0), "sm_50 sm_90", "whl/cu130"),
        ((3, 7), "sm_50 sm_90", "so old a card"),
        ((8, 9), "sm_75 sm_86", None),
        ((12, 0), "sm_90a compute_90", None),
    ],
)
def test_a_card_needs_code_for_its_generation(capability, codes, remedy, machine, monkeypatch):
    machine("")
    card = SimpleNamespace(name="A card", major=capability[0], minor=capability[1])
    answers = {"is_available": True, "device_count": 1, "get_device_properties": card, "get_arch_list": codes.split()}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    if remedy:
        with pytest.raises(ConfigError, match=rf"A card.*capability {capability[0]}\.{capability[1]}.*{remedy}"):
            choose_device("cuda:0")
    else:
        assert choose_device("cuda:0") == torch.device("cuda", 0)
