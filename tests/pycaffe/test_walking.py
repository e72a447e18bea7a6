"""What scripts use to look at a net's structure."""

import time

import pydot

import recaffe as caffe
from recaffe.formats.prototxt import read_net

NET = """layer { name: "in" type: "Input" top: "data" input_param { shape { dim: [1, 3, 8, 8] } } }
layer { name: "a \\"b\\": <c>" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 7 kernel_size: 3 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "out" include { phase: TRAIN } }"""


def test_ids_are_positions_among_the_blobs(tmp_path):
    (path := tmp_path / "net.prototxt").write_text(NET)
    net = caffe.Net(path, caffe.TRAIN)
    assert [(net._bottom_ids(at), net._top_ids(at)) for at in range(4)] == [
        ([], [0]),
        ([0], [1]),
        ([1], [1]),
        ([1], [2]),
    ]


def test_a_drawing_has_the_phases_layers_and_blobs_under_their_own_names(tmp_path):
    (path := tmp_path / "net.prototxt").write_text(NET)
    caffe.draw.draw_net_to_file(read_net(path), tmp_path / "net.dot", "TB", caffe.TEST)
    [graph] = pydot.graph_from_dot_file(tmp_path / "net.dot")
    labels = [node.get("label")[1:-1].split("\\n") for node in graph.get_nodes()]
    convolution = ['a \\"b\\": <c>', "(Convolution)", "kernel_size: 3"]
    assert labels == [["in", "(Input)"], convolution, ["data"], ["conv", "relu (ReLU)"]] and len(graph.get_edges()) == 3


def test_a_timer_stops_when_it_is_read(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", iter([1.0, 1.25]).__next__)
    timer = caffe.Timer()
    timer.start()
    readings = timer.ms, timer.ms
    monkeypatch.undo()
    assert readings == (250, 250)
