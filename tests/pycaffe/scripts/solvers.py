"""Solvers and Python layers: in the manner of the LeNet notebook."""

import caffe
import numpy as np
from caffe import layers as L
from caffe.proto import caffe_pb2
from recording import Record, fill_weights, noise, write

record = Record()


def solver_file(net, **settings):
    param = caffe_pb2.SolverParameter(
        net=write("net.prototxt", net.to_proto()), base_lr=0.05, lr_policy="inv", gamma=0.1, power=0.75, **settings
    )
    param.test_iter.append(2)
    param.test_interval, param.test_initialization = 1000, False
    param.momentum, param.weight_decay, param.snapshot_prefix = 0.9, 0.01, "snapshot"
    return write("solver.prototxt", param)


n = caffe.NetSpec()
n.data, n.label = L.MemoryData(batch_size=4, channels=2, height=5, width=5, ntop=2)
n.conv = L.Convolution(n.data, num_output=3, kernel_size=3, bias_term=False)
n.norm = L.BatchNorm(n.conv, moving_average_fraction=0.5)
n.scale = L.Scale(n.norm, bias_term=True, in_place=True)
n.relu = L.ReLU(n.scale)
n.score = L.InnerProduct(n.relu, num_output=3)
n.loss = L.SoftmaxWithLoss(n.score, n.label)
n.accuracy = L.Accuracy(n.score, n.label)
images, labels = noise("images", 12, 2, 5, 5), np.arange(12, dtype=np.float32) % 3

for name, make in ("SGD", caffe.SGDSolver), ("Adam", caffe.get_solver):
    solver = make(solver_file(n, type="Adam", iter_size=2, max_iter=9))
    net, test_net = solver.net, solver.test_nets[0]
    fill_weights(net)
    test_net.share_with(net)
    net.set_input_arrays(images, labels)
    test_net.set_input_arrays(images, labels)
    solver.step(2)
    record.net(name + " after a step", net, "data", "diff")
    record.params(name + " after a step", net, "diff")
    solver.step(1)
    record.params(name + " weights first", net, "data")
    record.net(name + " weights first", net, "diff", "data")

    test_net.forward()
    solver.step(1)
    record.net(name + " test net, a step later", test_net, "data")
    record(name + " same batch", test_net.forward(start="conv"))
    record(name + " next batch", test_net.forward())

    held = [net.params["score"][0].data, net.params["score"][0].diff, net.blobs["relu"].data, net.blobs["relu"].diff]
    solver.step(2)
    record(name + " held", {str(index): array for index, array in enumerate(held)})
    del held
    solver.snapshot()
    solver.step(3)
    solver.restore("snapshot_iter_6.solverstate")
    record(name + " counts", [solver.iter, solver.param.max_iter])
    solver.solve()
    record.params(name + " solved", caffe.Net("net.prototxt", "snapshot_iter_9.caffemodel", caffe.TEST), "data")

n = caffe.NetSpec()
n.data, n.target = L.Python(module="user_layers", layer="Counter", param_str="4", ntop=2)
n.hidden = L.InnerProduct(n.data, num_output=2)
n.squashed = L.TanH(n.hidden)
n.gained = L.Python(n.squashed, module="user_layers", layer="Gain")
n.loss = L.Python(n.gained, n.target, module="user_layers", layer="SquaredError", loss_weight=2)
solver = caffe.get_solver(solver_file(n))
fill_weights(solver.net)
solver.test_nets[0].share_with(solver.net)
solver.step(3)
record.net("python", solver.net, "data", "diff")
record.params("python", solver.net, "data")
record("python test", solver.test_nets[0].forward(blobs=["gained"]))
solver.net.clear_param_diffs()
solver.net.forward()
solver.net.backward()
record.params("python by hand", solver.net, "diff")
record("python calls", [solver.net.layers[0].reshapes, solver.net.layers[0].forwards])


def halve_gradient():
    solver.net.params["hidden"][0].diff[...] *= 0.5


solver.add_callback(lambda: None, halve_gradient)
solver.step(2)
record.params("with a callback", solver.net, "data")
record.save()
