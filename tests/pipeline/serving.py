"""Servers on loopback, and an environment with only what a model asks for."""

import socket
import subprocess
import sysconfig
import time
import venv
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from urllib.request import urlopen

import psutil
from packaging.requirements import Requirement


@contextmanager
def listening(command, folder, variables):
    """The address of one of MLflow's servers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    quiet = {**variables, "MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = psutil.Popen([*command, "--port", port], cwd=folder, env=quiet, stdout=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in *server.children(recursive=True), server:
                process.kill()
        server.wait()


def environment_of(requirements, folder):
    """The bin/ of a new virtual environment. Its packages are links to ours, since pip would take minutes."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    wanted, seen = [Requirement(line) for line in requirements.splitlines()], set()
    while wanted:
        requirement = wanted.pop()
        found = metadata.distribution(requirement.name)
        assert requirement.specifier.contains(found.version, prereleases=True)
        for extra in {"", *requirement.extras}:
            if (found.name, extra) not in seen:
                seen.add((found.name, extra))
                needs = map(Requirement, found.requires or [])
                wanted += [each for each in needs if not each.marker or each.marker.evaluate({"extra": extra})]
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            with suppress(FileExistsError):
                (site / name).symlink_to(found.locate_file(name))
    for program in "mlflow", "uvicorn":
        (folder / "bin" / program).write_text(f'#!/bin/sh\nexec "{folder}/bin/python" -m {program} "$@"\n')
        (folder / "bin" / program).chmod(0o755)
    return folder / "bin"
