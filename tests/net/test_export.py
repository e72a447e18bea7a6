import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from recaffe.errors import NetError
from recaffe.layers.activations import TanH
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net.export import export_onnx
from recaffe.net.network import Network

XAVIER = {"type": "xavier"}


def features():
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 20, 20]})
    n.conv = L.LRN(L.TanH(L.Convolution(n.data, num_output=6, kernel_size=3, weight_filler=XAVIER)), alpha=2)
    n.pool = L.Pooling(L.Pooling(n.conv, kernel_size=3, stride=2), pool="AVE", kernel_size=3, stride=2, pad=1)
    return n


def test_a_fully_convolutional_net_gets_free_sizes(tmp_path):
    net = Network(features().to_proto())
    assert export_onnx(net, tmp_path / "net.onnx").inputs == {"data": ["batch", 3, "height", "width"]}
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    for height in range(8, 16):
        x = torch.randn(3, 3, height, 41 - height)
        np.testing.assert_allclose(
            session.run(None, {"data": x.numpy()})[0], net({"data": x})["pool"].detach(), atol=1e-5
        )


def test_normalisations_go_into_the_weights_of_the_file_and_not_of_the_net(tmp_path):
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 8, 8]})
    convolved = L.Convolution(n.data, num_output=4, kernel_size=3, bias_term=False)
    n.out = L.ReLU(L.Scale(L.BatchNorm(convolved), bias_term=True))
    net = Network(n.to_proto())
    for blob in net.stored_blobs:
        blob.assign(torch.rand(blob.shape) + 0.1)
    before = [blob.clone() for blob in net.stored_blobs]
    assert export_onnx(net, tmp_path / "net.onnx").error < 1e-6
    assert [node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node] == ["Conv", "Relu"]
    assert all(map(torch.equal, net.stored_blobs, before))


def test_an_inner_product_fixes_height_and_width(tmp_path):
    n = features()
    n.prob = L.Softmax(L.InnerProduct(n.pool, num_output=4, weight_filler=XAVIER))
    assert export_onnx(Network(n.to_proto()), tmp_path / "net.onnx").inputs == {"data": ["batch", 3, 20, 20]}


def test_a_file_that_disagrees_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(TanH, "forward", lambda self, x: x if torch.compiler.is_exporting() else x.tanh())
    with pytest.raises(NetError, match='"pool" is off by'):
        export_onnx(Network(features().to_proto()), tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())


def test_a_net_with_a_data_layer_is_refused(tmp_path):
    with pytest.raises(NetError, match="Give a deploy net"):
        export_onnx(Network(L.ReLU(L.DummyData(shape={"dim": [1]})).to_proto()), tmp_path / "net.onnx")
