"""Installing the peers, each on first use, and running a program with its time and peak memory."""

import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

RECAFFE = [sys.executable, "-m", "recaffe"]


class Run(NamedTuple):
    seconds: float
    gigabytes: float


class Peers:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def caffe(self):
        """The `bin` of Caffe 1.0: under CAFFE_HOME, or else from conda-forge."""
        home = Path(os.environ.get("CAFFE_HOME") or self.folder / "caffe")
        if not (home / "lib/libopencv_imgcodecs.so.4.2").exists() and "CAFFE_HOME" not in os.environ:
            if not shutil.which("micromamba"):
                sys.exit("Installing Caffe takes micromamba. Install that, or set CAFFE_HOME to a Caffe 1.0.")
            create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]
            subprocess.run([*create, home, "caffe=1.0=py36h3167481_210"], check=True)
            # That build needs OpenCV 4.2, with which its other dependencies no longer resolve.
            subprocess.run([*create, self.folder / "opencv-4.2", "--no-deps", "libopencv=4.2.0=py38_7"], check=True)
            for library in "core", "imgproc", "imgcodecs":
                shutil.copy(self.folder / f"opencv-4.2/lib/libopencv_{library}.so.4.2", home / "lib")
        return home / "bin"

    @cached_property
    def opencv(self):
        """A Python with OpenCV 4, the last that reads Caffe's files."""
        home = self.folder / "opencv"
        if not (home / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([home / "bin/pip", "install", "--quiet", "opencv-python-headless>=4.11,<5"], check=True)
            (home / "installed").touch()
        return home / "bin/python"

    @cached_property
    def smp(self):
        """A folder with segmentation_models.pytorch, for the path of our own Python: it takes our torch and timm."""
        home = self.folder / "smp"
        if not home.exists():
            install = ["pip", "install", "--quiet", "--no-deps", "--target", home, "segmentation-models-pytorch"]
            subprocess.run([sys.executable, "-m", *install], check=True)
        return home


def run(command, folder, **variables):
    """Settings that would hold a BLAS back, or pin its threads, are dropped for every side alike."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("OPENBLAS_", "OMP_"))}
    with (folder / "log").open("w") as log:
        # A small launcher, because a child's peak memory starts from its parent's.
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        status = subprocess.call(
            launcher, cwd=folder, env={**environment, "GLOG_logtostderr": "1", **variables}, stdout=log, stderr=log
        )
    *output, last = (folder / "log").read_text().splitlines()
    if status:
        sys.exit("\n".join([f"{command} failed:", *output[-20:]]))
    return Run(*map(float, last.split()))


_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - began} {usage.ru_maxrss * 1024 / 1e9}")
sys.exit(status != 0)
"""
