from pathlib import Path

import numpy as np
import pytest

import recaffe as caffe
from recaffe import layers as L
from recaffe import surgery
from recaffe.cli.main import main
from recaffe.errors import NetError, TrainingError
from recaffe.formats.weights import read_weights

pytestmark = pytest.mark.usefixtures("workspace")

TENT = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16


def fcn(classes=2, channels=3):
    filler = {"type": "gaussian"}
    n = caffe.NetSpec()
    n.data = L.DummyData(shape={"dim": [1, channels, 2, 2]}, data_filler=filler)
    n.label = L.DummyData(shape={"dim": [1, 1, 6, 6]})
    n.group1 = L.Convolution(n.data, num_output=classes, kernel_size=1, weight_filler=filler, bias_filler=filler)
    options = {"num_output": classes, "kernel_size": 4, "stride": 2, "bias_term": False}
    n.enlarge = L.Deconvolution(n.group1, convolution_param=options, param={"lr_mult": 0})
    n.loss = L.SoftmaxWithLoss(n.enlarge, n.label)
    Path("net.prototxt").write_text(str(n.to_proto()))
    Path("solver.prototxt").write_text('net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 2')
    return caffe.Net("net.prototxt", caffe.TRAIN)


def test_fault_15_transplant_refuses_unequal_counts_and_copies_nothing():
    old, new = fcn(channels=3), fcn(channels=6)
    before = new.params["group1"][1].data.copy()
    with pytest.raises(NetError, match=r'"group1".*2x6x1x1.*2x3x1x1'):
        surgery.transplant(new, old)
    assert np.array_equal(new.params["group1"][1].data, before)


def test_transplant_says_what_it_does_to_each_layer(capsys):
    n = caffe.NetSpec()
    n.data = L.Input(shape={"dim": [1, 3]})
    n.group1 = L.InnerProduct(n.data, num_output=2, weight_filler={"type": "gaussian"})
    n.fc8 = L.InnerProduct(n.group1, num_output=2)
    Path("old.prototxt").write_text(str(n.to_proto()))
    old, new = caffe.Net("old.prototxt", caffe.TEST), fcn()
    surgery.transplant(new, old)
    assert capsys.readouterr().out == "coercing group1 -> group1\ndropping fc8\n"
    assert np.array_equal(new.params["group1"][0].data[:, :, 0, 0], old.params["group1"][0].data)


def test_fault_16_interp_picks_layers_by_type_and_refuses_others():
    net = fcn()
    convolution = net.params["group1"][0].data.copy()
    with pytest.raises(NetError, match='"group1"'):
        surgery.interp(net, [name for name in net.params if "up" in name])
    surgery.interp(net)
    assert np.array_equal(net.params["enlarge"][0].data, np.eye(2)[..., None, None] * TENT)
    assert np.array_equal(net.params["group1"][0].data, convolution)
    assert np.array_equal(surgery.upsample_filt(4), TENT)


def test_fault_17_empty_frozen_deconvolution_is_refused_at_the_first_update():
    fcn()
    solver = caffe.SGDSolver("solver.prototxt")
    with pytest.raises(TrainingError, match=r'"enlarge".*all zeros'):
        solver.step(1)
    surgery.interp(solver.net)
    solver.step(1)
    assert solver.net.params["group1"][0].diff.any()


def test_fault_17_train_refuses_it_interp_fills_it_and_time_accepts_it(capsys):
    fcn()
    assert main(["train", "-solver", "solver.prototxt"]) == 1
    assert "-interp" in capsys.readouterr().err
    assert main(["time", "-model", "net.prototxt", "-iterations", "1"]) == 0
    assert main(["train", "-solver", "solver.prototxt", "-interp"]) == 0
    assert np.array_equal(read_weights("solver_iter_2.caffemodel")["enlarge"][0][1, 1], TENT)


def test_fault_18_expand_score_copies_weights_and_biases_into_the_first_rows():
    old, new = fcn(classes=2), fcn(classes=5)
    others = [blob.data[2:].copy() for blob in new.params["group1"]]
    surgery.expand_score(new, "group1", old, "group1")
    for wide, narrow, rest in zip(new.params["group1"], old.params["group1"], others, strict=True):
        assert np.array_equal(wide.data, np.concatenate([narrow.data, rest]))
    with pytest.raises(NetError, match="at least as many classes"):
        surgery.expand_score(old, "group1", new, "group1")
