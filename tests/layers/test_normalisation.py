import torch

from recaffe.formats import schema
from tests.layers.one_layer import applied, top_of


def test_batch_norm_of_one_value_stores_a_variance_of_zero():
    net = applied("BatchNorm", "", (1, 2))
    net({"x0": torch.tensor([[3.0, -1]])})
    assert [blob.tolist() for blob in net.stored_blobs] == [[3, -1], [0, 0], [1]]


def test_batch_norm_without_statistics_divides_by_the_root_of_eps():
    assert top_of("BatchNorm", "eps: 0.25", torch.ones(2, 1), phase=schema.TEST).tolist() == [[2], [2]]


def test_mvn_of_a_flat_map_has_a_finite_gradient():
    x = torch.ones(1, 1, 2, 2, requires_grad=True)
    y = top_of("MVN", "", x)
    y[0, 0, 0, 0].backward()
    assert not y.any()
    assert x.grad.isfinite().all()
