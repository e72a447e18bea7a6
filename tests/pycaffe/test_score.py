from pathlib import Path

import numpy as np
import pytest

import recaffe as caffe
from recaffe import score
from recaffe.errors import DataError, OutputError

NET = """layer { name: "in" type: "Input" top: "score" top: "label" input_param { shape { dim: [1, 3, 1, 4] }
                                                                               shape { dim: [1, 1, 1, 4] } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss"
        loss_param { ignore_label: 255 } }"""


@pytest.fixture
def net(workspace):
    Path("net.prototxt").write_text(NET)
    net = caffe.Net("net.prototxt", caffe.TEST)
    net.blobs["label"].data[...] = [0, 1, 1, 255]
    return net


def test_ties_go_to_the_lowest_class_and_void_is_left_out(net, capsys):
    assert score.do_seg_tests(net, 7, False, ["a", "b"]).tolist() == [[2, 0, 0], [4, 0, 0], [0, 0, 0]]
    printed = [line.split(" Iteration 7 ")[1].rsplit(" ", 1) for line in capsys.readouterr().out.splitlines()]
    expected = {
        "loss": np.log(3),
        "overall accuracy": 1 / 3,
        "mean accuracy": 1 / 2,
        "mean IU": 1 / 6,
        "fwavacc": 1 / 9,
    }
    assert {name: float(value) for name, value in printed} == pytest.approx(expected)


def test_list_of_one_id_from_loadtxt_is_scored(net):
    assert score.compute_hist(net, "out", np.array("only"))[0].sum() == 3
    assert Path("out/only.png").exists()


def test_predictions_replace_nothing_and_stay_in_their_folder(net):
    with pytest.raises(DataError, match="outside"):
        score.compute_hist(net, "out", ["../escaped"])
    with pytest.raises(OutputError, match="exists already"):
        score.compute_hist(net, ".", ["a"])
    assert [path.name for path in Path().iterdir()] == ["net.prototxt"]
