"""`make bench`, or `python -m tests.benchmarks [JOB…]`: recaffe and its peers in turn, on the same inputs and cores."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

import torch

from tests.benchmarks import ablation, camvid, commands, feeding, jobs, overheads, single_images, steps
from tests.benchmarks.peers import Peers

JOBS = {
    "fcn-step": jobs.fcn_step,
    "fcn-bfloat16": jobs.fcn_bfloat16,
    "fcn-cuda": jobs.fcn_cuda,
    "fcn-forward": jobs.fcn_forward,
    "fcn-memory": jobs.fcn_memory,
    "classic-step": jobs.classic_step,
    "forward": single_images.forward,
    "predict": commands.predict_and_export,
    "repro": commands.idle_pipeline,
    "tools": jobs.tools,
    "dinov2": steps.beside_timm,
    "operations": steps.operations,
    "rewrites": ablation.without_each_rewrite,
    "feeding": feeding.large_images,
    "overheads": overheads.beside_the_steps,
    "camvid": camvid.time_to_accuracy,
}


def hardware():
    info = Path("/proc/cpuinfo").read_text()
    name, family, model = (
        re.search(rf"^{key}\s*: (.*)", info, re.MULTILINE) for key in ("model name", "cpu family", "model")
    )
    processor = f"{name[1]} (family {family[1]}, model {model[1]})" if name else platform.machine()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, {vectors}, {gpu}; torch {torch.__version__}"


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := set(names) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}")
    print(hardware())
    peers = Peers(Path("scratch/peers").resolve())
    for name in names:
        print(f"\n{name}: {JOBS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(dir=peers.folder) as folder:
            for line in JOBS[name](peers, Path(folder)):
                print(f"  {line}", flush=True)


main()
