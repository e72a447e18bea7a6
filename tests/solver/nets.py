"""A linear model whose gradient is known: the loss is Σw·x, with x all `slope`."""

from recaffe.formats import schema
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L


def linear_solver(slope=2.0, start=1.0, **settings):
    n = NetSpec()
    n.x = L.DummyData(shape={"dim": [1, 3]}, data_filler={"value": slope})
    n.y = L.InnerProduct(n.x, num_output=1, bias_term=False, weight_filler={"value": start}, loss_weight=1)
    return schema.SolverParameter(**{"net_param": n.to_proto(), "base_lr": 0.1, "lr_policy": "fixed", **settings})


def weight(solver):
    return float(solver.net.weights()["y"][0][0, 0])
