"""One of each file that a user can give, and the ways to run what reads them."""

import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

from recaffe.cli.main import main
from recaffe.data.config import ClassConfig, DatasetConfig
from recaffe.data.store.conversion import convert_dataset
from recaffe.errors import RecaffeError
from recaffe.formats.blobs import write_blob
from recaffe.formats.files import output_folder
from recaffe.formats.solver_state import SolverState, write_solver_state
from tests.data.drawing import image_of, label_of, save
from tests.pycaffe.project import WEIGHTS, write_caffemodel, write_project

DATA_LAYERS = {
    "listed": 'type: "ImageData" top: "label" image_data_param { source: "list.txt" batch_size: 2 }',
    "hdf5": 'type: "HDF5Data" hdf5_data_param { source: "files.txt" batch_size: 2 }',
    "centred": """type: "Data" data_param { source: "db" backend: LMDB batch_size: 2 }
                  transform_param { mean_file: "mean.binaryproto" }""",
    "windowed": """type: "WindowData" top: "label" transform_param { crop_size: 4 }
                   window_data_param { source: "windows.txt" batch_size: 4 }""",
}
DATASET = DatasetConfig(
    layout="own",
    root=".",
    images="images",
    masks=["masks"],
    split_lists={"train": "train.txt", "val": "val.txt"},
    classes=[ClassConfig(name, [value]) for value, name in enumerate("abc")],
)


def write_files():
    write_project(snapshot=None, max_iter=1)
    write_caffemodel("start.caffemodel.h5", WEIGHTS)
    history = [np.zeros_like(array) for arrays in WEIGHTS.values() for array in arrays]
    write_solver_state("start.solverstate", SolverState(0, "start.caffemodel", 0, history))
    write_blob("mean.binaryproto", np.ones((1, 2, 3)))
    for seed, name in enumerate(["first", "second"]):
        save(Path(f"images/{name}.jpg"), image_of(label_of(seed)))
        save(Path(f"masks/{name}.png"), label_of(seed))
    with h5py.File("samples.h5", "w") as file:
        file["data"] = np.arange(12.0).reshape(4, 3)
    texts = {
        "list.txt": "images/first.jpg 0\nimages/second.jpg 1000000\n",
        "train.txt": "first\n",
        "val.txt": "second\n",
        "files.txt": "samples.h5\n",
        "windows.txt": "# 0\nimages/first.jpg\n3\n48\n72\n2\n1 0.9 2 2 20 20\n0 0.1 30 5 60 40\n",
        "script.py": "print('a script that does nothing')\n",
    }
    for name, layer in DATA_LAYERS.items():
        texts[f"{name}.prototxt"] = f'layer {{ name: "data" top: "data" {layer} }}'
    for name, text in texts.items():
        Path(name).write_text(text)


def convert():
    with output_folder("out") as folder:
        convert_dataset(DATASET, folder)


def all_files():
    return {path: path.stat().st_mtime_ns if path.is_file() else None for path in Path().rglob("*")}


@pytest.fixture
def refusal(capsys):
    """Runs a command line or a function that must fail and change no file, and returns its one message."""

    def run(use):
        before = all_files()
        if callable(use):
            with pytest.raises(RecaffeError) as error:
                use()
            message = str(error.value)
        else:
            assert main(use.split()) == 1
            _, message = capsys.readouterr().err.split("recaffe: error: ")
        assert all_files() == before
        return message

    return run


@contextmanager
def full_disk(file_bytes):
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        with _limit(resource.RLIMIT_FSIZE, file_bytes):
            yield
    finally:
        signal.signal(signal.SIGXFSZ, handler)


def little_memory(spare_bytes=1 << 30):
    statm = Path("/proc/self/statm")
    if not statm.exists():
        pytest.skip("needs Linux")
    return _limit(resource.RLIMIT_AS, int(statm.read_text().split()[0]) * resource.getpagesize() + spare_bytes)


@contextmanager
def _limit(kind, value):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (value, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)
