import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from unittest import mock

import pytest
import torch

from recaffe.net import gpus, hardware
from recaffe.workflow import ranks
from recaffe.workflow.places import Places
from recaffe.workflow.sweeps.sharing import VISIBLE, claimed, own_gpus
from recaffe.workflow.tracking.outbox import Outbox
from tests.workflow.workspaces import job_of


@pytest.fixture
def chosen(monkeypatch):
    """The GPUs that jobs have made their own, of three pretended ones."""
    indices = []
    monkeypatch.delitem(os.environ, VISIBLE, raising=False)
    for module in gpus, hardware:
        monkeypatch.setattr(module, "gpu_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", indices.append)
    return indices


def test_a_job_takes_the_gpu_with_the_fewest_jobs_in_whatever_order_they_come_and_go(tmp_path):
    places, running = Places(tmp_path), []
    for step in "+++++++0+00++1+22++00000+++":
        if step == "+":
            loads = {gpu: [own for own, _ in running].count(gpu) for gpu in "abc"}
            stack = ExitStack()
            (gpu,) = stack.enter_context(claimed(places, "abc", 1))
            assert loads[gpu] == min(loads.values())
            running.append((gpu, stack))
        else:
            running.pop(int(step))[1].close()
    for _, stack in running:
        stack.close()


def test_a_killed_job_frees_its_gpu(tmp_path):
    code = (
        "import sys, pathlib; from recaffe.workflow import places; from recaffe.workflow.sweeps import sharing\n"
        "with sharing.claimed(places.Places(pathlib.Path(sys.argv[1])), 'ab', 1): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        with claimed(Places(tmp_path), "ab", 1) as meanwhile:
            job.send_signal(signal.SIGKILL)
    with claimed(Places(tmp_path), "ab", 1) as afterwards:
        assert (meanwhile, afterwards) == (["b"], ["a"])


def test_jobs_keep_clear_of_a_named_gpu_and_a_job_on_the_cpu_takes_none(root, chosen):
    with ExitStack() as stack:
        for device in "cuda:0", "cpu", "auto", "cuda":
            stack.enter_context(own_gpus(job_of(root, f"device={device}")))
    assert chosen == [1, 2]


def test_the_gpu_changes_neither_a_jobs_values_nor_its_fingerprint(root, chosen):
    alone, placed = job_of(root), job_of(root)
    with own_gpus(job_of(root)), own_gpus(placed):
        assert chosen == [0, 1]
        assert (placed.values, placed.fingerprint("train")) == (alone.values, alone.fingerprint("train"))


def test_the_processes_of_one_job_get_free_gpus_of_those_that_the_user_has_left_visible(root, chosen, monkeypatch):
    monkeypatch.setitem(os.environ, VISIBLE, "7,4,5")
    job = job_of(root, "processes=2")
    with own_gpus(job_of(root)), own_gpus(job), mock.patch.object(subprocess, "Popen") as start:
        start.return_value.__enter__.return_value.returncode = 0
        ranks.launch(job, root / "out", Outbox(root / "outbox"))
    assert start.call_args.kwargs["env"][VISIBLE] == "4,5"
