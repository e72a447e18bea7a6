"""Net: in the manner of the classification, net surgery and deep dream notebooks."""

import caffe
import numpy as np
from caffe import layers as L
from caffe import params as P
from recording import Record, fill_weights, noise, write

record = Record()

n = caffe.NetSpec()
n.data = L.Input(shape={"dim": [2, 3, 9, 8]})
n.conv1 = L.Convolution(n.data, num_output=4, kernel_size=3, pad=1)
n.scale1 = L.Scale(n.conv1, bias_term=True, in_place=True)
n.relu1 = L.ReLU(n.scale1, in_place=True)
n.pool1 = L.Pooling(n.relu1, pool=P.Pooling.MAX, kernel_size=2, stride=2)
n.left = L.Convolution(n.pool1, num_output=4, kernel_size=1, param=[{"lr_mult": 0}])
n.sum = L.Eltwise(n.left, n.pool1)
n.fc = L.InnerProduct(n.sum, num_output=5)
n.prob = L.Softmax(n.fc)
n.extra = L.TanH(n.fc, include={"stage": "extra"})
record("definition", list(n.to_proto().SerializeToString()))
write("plain.prototxt", n.to_proto())
write("forced.prototxt", f"force_backward: true\n{n.to_proto()}")

net = caffe.Net("plain.prototxt", caffe.TEST)
fill_weights(net)
net.save("net.caffemodel")
net.save_hdf5("net.weights")
record("names", [list(net.blobs), list(net._blob_names)])
record("layers", [list(net._layer_names), [layer.type for layer in net.layers]])
record("ends", [net.inputs, net.outputs])
record("wiring", [repr(dict(net.top_names)), repr(dict(net.bottom_names))])
record("sizes", [[blob.num, blob.channels, blob.height, blob.width, blob.count] for blob in net.blobs.values()])
record("weight shape", list(net.layers[1].blobs[0].shape))
record("staged outputs", caffe.Net("plain.prototxt", caffe.TEST, stages=["extra"]).outputs)
record.net("new", net, "data", "diff")

net = caffe.Net("plain.prototxt", "net.caffemodel", caffe.TEST)
held = net.forward(data=noise("a", 2, 3, 9, 8))["prob"]
net.blobs["data"].data[...] = noise("b", 2, 3, 9, 8)
net.params["conv1"][0].data[...] *= 2
record.net("changed after the pass", net, "data")
features = net.blobs["conv1"].data[1]
record("forward", net.forward(blobs=["pool1"]))
record("held output", held)
record("held view", features)
net.backward(prob=noise("diff", 2, 5))
record.net("without a loss or force_backward", net, "diff")

record("to conv1", net.forward(end="conv1", data=noise("c", 2, 3, 9, 8)))
record.net("after conv1", net, "data")
net.blobs["pool1"].data[:, 1] = 0
record("from left", net.forward(start="left"))
record("all", net.forward_all(blobs=["fc"], data=noise("d", 5, 3, 9, 8)))
net.blobs["data"].reshape(1, 3, 10, 7)
net.reshape()
record("reshaped", {name: blob.data.shape for name, blob in net.blobs.items()})

net = caffe.Net("forced.prototxt", caffe.TEST)
net.load_hdf5("net.weights")
for turn in "first", "second":
    net.forward(data=noise(turn, 2, 3, 9, 8))
    record(turn + " backward", net.backward(diffs=["sum"], prob=noise("diff", 2, 5)))
    record.net(turn, net, "diff")
    record.params(turn, net, "diff")
net.clear_param_diffs()
record.params("cleared", net, "diff")
outputs, diffs = net.forward_backward_all(data=noise("e", 3, 3, 9, 8), prob=noise("f", 3, 5))
record("both outputs", outputs)
record("both diffs", diffs)

source, target = net.blobs["data"], net.blobs["sum"]
for height in 6, 11:
    source.reshape(1, 3, height, 7)
    source.data[0] = noise("dream", 3, height, 7)
    for _ in range(3):
        net.forward(end="sum")
        target.diff[:] = target.data
        net.backward(start="sum")
        source.data[:] += 0.1 * source.diff[0] / np.abs(source.diff).mean()
    record(f"dream {height}", source.data)

first = caffe.Net("plain.prototxt", caffe.TEST, weights="net.caffemodel")
second = caffe.Net("plain.prototxt", caffe.TEST)
second.share_with(first)
weights = first.params["fc"][0].data
second.forward(data=noise("g", 2, 3, 9, 8))
weights[...] = 1
record("shared before", second.blobs["fc"].data)
second.forward()
record("shared after", second.blobs["fc"].data)

n = caffe.NetSpec()
n.data = L.DummyData(shape={"dim": [3, 2, 4]})
n.cont = L.Input(shape={"dim": [3, 2]})
n.centred = L.Power(n.data, shift=-1, in_place=True)
n.lstm = L.LSTM(n.centred, n.cont, recurrent_param={"num_output": 3})
n.squashed = L.Sigmoid(n.lstm)
n.total = L.Reduction(n.squashed, loss_weight=0.5)
net = caffe.Net(write("lstm.prototxt", n.to_proto()), caffe.TRAIN)
fill_weights(net)
net.blobs["cont"].data[...] = 1
net.blobs["data"].data[...] = noise("h", 3, 2, 4)
net.forward()
net.forward()
net.backward()
record("loss weights", dict(net.blob_loss_weights))
record.net("lstm", net, "data")
record.params("lstm", net, "diff")
record.save()
