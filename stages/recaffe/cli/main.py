"""`recaffe COMMAND ARGS`: hands the arguments to the command's module, which is imported only then."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from recaffe import process
from recaffe.errors import RecaffeError, explaining_memory, suggestion

COMMANDS = {
    "init": "Write a new workspace, for your own images and masks",
    "upgrade": "Bring a workspace to this version of recaffe",
    "predict": "Segment images with a trained model",
    "score": "Score a trained model on labelled images, or compare two",
    "export": "Write a model as ONNX",
    "inspect": "Describe a dataset, database, mean file, net or caffemodel",
    "run": "Run a Python script in which `import caffe` finds recaffe",
    "train": "Train or fine-tune a Caffe net",
    "test": "Score a Caffe net",
    "time": "Time a Caffe net, layer by layer",
    "device_query": "Describe the GPUs",
    "convert_imageset": "Turn a list of images and labels into a database",
    "compute_image_mean": "Write a database's mean image",
    "extract_features": "Write a net's blobs to databases",
    "fold_statistics": "Turn a snapshot of SegNet or ENet into weights for its deploy net",
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command.lstrip("-") in ("h", "help"):
        commands = "\n".join(f"  {name:20}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: recaffe COMMAND [ARGS]\n\n{commands}\n\n`recaffe COMMAND --help` lists a command's arguments.")
        return 0
    if command.lstrip("-") == "version":
        print("recaffe", import_module("importlib.metadata").version("recaffe"))
        return 0
    process.claim()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names must not fail on an ASCII terminal.
    # When NumPy loads, its idle threads would spin for 2²⁶ cycles or more, on the cores that a short command needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    try:
        if command not in COMMANDS:
            raise RecaffeError(f'There is no command "{command}". {suggestion(command, COMMANDS)}')
        with explaining_memory():
            import_module(f"recaffe.cli.{command}").main(rest)
    except RecaffeError as error:
        print(f"recaffe: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
