"""A `python` that runs stage scripts as forks of one process, which has imported their libraries.

Imports are two thirds of a small pipeline's time. Each stage is still a process of its own, with its caller's folder,
environment and streams. Tests of signals and of settings that are read on import use the real `python`.
"""

import atexit
import gc
import json
import os
import runpy
import socket
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

LIBRARIES = (
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.pyfunc",
    "matplotlib.figure",
    "recaffe.workflow",
    "recaffe.segmentation.training.loop",
    "recaffe.segmentation.scoring.report",
)

CLIENT = """\
#!{python} -IS
import json, os, socket, sys
if not sys.argv[1].startswith("stages/"):
    os.execv({python!r}, [{python!r}, *sys.argv[1:]])
with socket.socket(socket.AF_UNIX) as server:
    server.connect(os.path.join(os.path.dirname(__file__), "socket"))
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    sys.exit(server.recv(1)[0])
"""


@cache
def folder():
    """For the front of the PATH."""
    from recaffe.workflow.tracking.store import SETTINGS

    home = tempfile.TemporaryDirectory()
    Path(home.name, "python").write_text(CLIENT.format(python=sys.executable))
    Path(home.name, "python").chmod(0o755)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{home.name}/socket")
        listener.listen()
        command = [sys.executable, "-P", __file__]
        server = subprocess.Popen(command, stdin=listener, stdout=subprocess.DEVNULL, env=os.environ | SETTINGS)
    atexit.register(lambda: (server.kill(), server.wait(), home.cleanup()))
    return home.name


def next_request(listener):
    """Returns only in the fork that is to run it. Another fork waits for that one, and reports its end."""
    while True:
        with listener.accept()[0] as client:
            if os.fork():
                continue
            streams, request = socket.recv_fds(client, 1, 3)[1], json.loads(client.makefile().readline())
            if not (stage := os.fork()):
                return streams, *request
            client.sendall(bytes([os.waitstatus_to_exitcode(os.waitpid(stage, 0)[1]) % 256]))
            os._exit(0)


def serve():
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()
    streams, sys.argv, place, variables = next_request(socket.socket(fileno=os.dup(0)))
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.chdir(place)
    os.environ.clear()
    os.environ.update(variables)
    script = Path(sys.argv[0]).absolute()
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    serve()
