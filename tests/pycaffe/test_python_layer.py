from pathlib import Path

import pytest

import recaffe as caffe
from recaffe.cli.main import main
from recaffe.errors import NetError
from recaffe.formats.weights import read_weights
from tests.pycaffe.project import write_project

MODULE = """
import caffe

class Pull(caffe.Layer):
    '''A loss of (w - 1)^2 / 2, which reads its weight through an array that setup has kept.'''
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.weight = self.blobs[0].data
        self.weight[...] = 3
    def reshape(self, bottom, top):
        top[0].reshape(1)
    def forward(self, bottom, top):
        top[0].data[...] = (self.weight - 1) ** 2 / 2
    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] = self.weight - 1

class Broken(Pull):
    def backward(self, top, propagate_down, bottom):
        raise KeyError("mine")
"""


def write_layer(module="mine", layer="Pull"):
    Path("mine.py").write_text(MODULE)
    options = f'python_param {{ module: "{module}" layer: "{layer}" }}'
    python = f'layer {{ name: "pull" type: "Python" top: "pull" loss_weight: 1 {options} }}'
    write_project(extra_layers=python, momentum=0, lr_policy='"fixed"')


def test_train_command_learns_a_python_layers_own_blob(workspace):
    write_layer()
    assert main(["train", "-solver", "solver.prototxt"]) == 0
    assert read_weights("small_iter_6.caffemodel")["pull"][0] == pytest.approx([1 + 2 * 0.9**6])


def test_users_exception_keeps_its_traceback(workspace):
    write_layer(layer="Broken")
    with pytest.raises(KeyError, match="mine") as caught:
        main(["train", "-solver", "solver.prototxt"])
    assert caught.traceback[-1].path.name == "mine.py"


@pytest.mark.parametrize(
    ("names", "message"),
    [(("absent", "Pull"), "PYTHONPATH"), (("mine", "Push"), 'needs "Push"'), (("os", "getcwd"), "no subclass")],
)
def test_missing_module_or_class_names_the_layer(workspace, names, message):
    write_layer(*names)
    with pytest.raises(NetError, match=f'net.prototxt:10: layer "pull".*{message}'):
        caffe.Net("net.prototxt", caffe.TEST)


def test_modules_own_failed_import_is_not_taken_for_a_missing_module(workspace):
    write_layer("needy")
    Path("needy.py").write_text("import absent_dependency")
    with pytest.raises(ModuleNotFoundError, match="absent_dependency"):
        caffe.Net("net.prototxt", caffe.TEST)
