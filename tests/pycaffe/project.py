"""A small Caffe project: ten records, a net, a solver and weights, written to a folder."""

import re
from pathlib import Path

import numpy as np

from recaffe.formats import datum, schema
from recaffe.formats.database import write_database
from recaffe.formats.weights import write_weights

NET = """name: "small"
layer { name: "data" type: "Data" top: "data" top: "label" transform_param { scale: 0.01 }
        data_param { source: "db" backend: LMDB batch_size: BATCH } }
layer { name: "hidden" type: "InnerProduct" bottom: "data" top: "hidden" inner_product_param { num_output: 4 } }
layer { name: "relu" type: "ReLU" bottom: "hidden" top: "hidden" }
layer { name: "score" type: "InnerProduct" bottom: "hidden" top: "score" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss" loss_weight: 0.5 }
layer { name: "accuracy" type: "Accuracy" bottom: "score" bottom: "label" top: "accuracy" top: "recall"
        include { phase: TEST } }
"""
SOLVER = {
    "net": '"net.prototxt"',
    "base_lr": 0.1,
    "momentum": 0.9,
    "lr_policy": '"step"',
    "gamma": 0.5,
    "stepsize": 3,
    "max_iter": 6,
    "display": 2,
    "average_loss": 2,
    "test_iter": 2,
    "test_interval": 3,
    "test_compute_loss": "true",
    "snapshot": 4,
    "snapshot_prefix": '"small"',
}

_random = np.random.RandomState(0)
PIXELS = _random.randint(0, 256, (10, 1, 2, 3)).astype(np.uint8)
LABELS = np.arange(10) % 3
WEIGHTS = {
    "hidden": [_random.randn(4, 6).astype(np.float32) / 2, np.full(4, 0.5, np.float32)],
    "score": [_random.randn(3, 4).astype(np.float32) / 2, np.zeros(3, np.float32)],
}

_PARSED = re.compile(
    r"Solving |Learning Rate|Iteration \d|    T\w+ net|Test loss|Snapshotting|Optimization|Running for"
)
_PARSED_IN_TESTS = re.compile(r"Batch \d|Loss: |\w+ = ")


def write_project(folder=".", batch=5, extra_layers="", **solver):
    """A solver setting of None is left out."""
    folder = Path(folder)
    if not (folder / "db").exists():
        (folder / "db").mkdir()
        with write_database(folder / "db", "lmdb") as database:
            for index, (pixels, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
                database.put(f"{index:08}", datum.from_array(pixels, int(label)).SerializeToString())
    (folder / "net.prototxt").write_text(NET.replace("BATCH", str(batch)) + extra_layers)
    settings = [f"{key}: {value}\n" for key, value in {**SOLVER, **solver}.items() if value is not None]
    (folder / "solver.prototxt").write_text("".join(settings))
    write_caffemodel(folder / "start.caffemodel", WEIGHTS)


def write_caffemodel(path, weights):
    write_weights(path, schema.NetParameter(layer=[{"name": name} for name in weights]), weights)


def hidden_features():
    return np.maximum(0.01 * PIXELS.reshape(10, -1) @ WEIGHTS["hidden"][0].T + WEIGHTS["hidden"][1], 0)


def parsed_messages(log):
    """The messages of a glog log that parsers read, without their timings."""
    messages = re.findall(r"^[IW]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] (.*)$", log, re.MULTILINE)
    wanted = [message for message in messages if _PARSED.match(message) or _PARSED_IN_TESTS.match(message)]
    return [re.sub(r"\(\S+ iter/s, \S+s/", "(_ iter/s, _s/", message) for message in wanted]


def words_and_numbers(messages):
    number = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?")
    return [number.sub("N", message) for message in messages], list(map(float, number.findall("\n".join(messages))))
