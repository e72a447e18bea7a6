"""Remakes expected/ with real Caffe: `python -m tests.pycaffe.remake CAFFE_HOME`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.pycaffe.project import parsed_messages, write_project

SCRIPTS = Path(__file__).resolve().with_name("scripts")
FCN_MODULES = SCRIPTS / "fcn_modules"
EXPECTED = SCRIPTS.with_name("expected")
NAMES = ("nets", "solvers", "images", "fcn")
COMMANDS = {
    "train": ["train", "-solver", "solver.prototxt", "-weights", "start.caffemodel"],
    "test": ["test", "--model=net.prototxt", "--weights=start.caffemodel", "--iterations=3"],
}


def run_script(caffe_home, name, output):
    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONPATH": str(FCN_MODULES), "PYTHONDONTWRITEBYTECODE": "1", "GLOG_minloglevel": "2"}
        command = [caffe_home / "bin/python", SCRIPTS / f"{name}.py", output]
        subprocess.run(command, cwd=folder, env={**os.environ, **settings, "GLOG_log_dir": folder}, check=True)


def run_command(caffe_home, name):
    with tempfile.TemporaryDirectory() as folder:
        write_project(folder)
        command, environment = [caffe_home / "bin/caffe", *COMMANDS[name]], {"GLOG_log_dir": folder}
        log = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True).stderr
    return parsed_messages(log)


if __name__ == "__main__":
    home = Path(sys.argv[1]).resolve()
    for script in NAMES:
        run_script(home, script, EXPECTED / f"{script}.npz")
    for tool in COMMANDS:
        (EXPECTED / f"{tool}.txt").write_text("\n".join(run_command(home, tool)) + "\n")
