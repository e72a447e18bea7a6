import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from recaffe.formats import schema
from recaffe.net.functional import PureNet
from recaffe.net.interpolation import interpolate
from recaffe.net.network import Network
from recaffe.segmentation.models import architectures


def compiled(pure, inputs, blobs):
    traced = make_fx(lambda inputs, blobs: pure(inputs, blobs))(inputs, blobs)
    return torch.compile(traced, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("form", [lambda pure, *_: pure, compiled], ids=["plain", "compiled"])
def test_it_has_the_nets_outputs_gradients_and_statistics_and_changes_nothing(form):
    net = Network(architectures.tiny(3, 8), schema.TRAIN, fast=False)
    interpolate(net)
    pure, x = PureNet(net), torch.randn(2, 3, 40, 33, generator=torch.Generator().manual_seed(0))
    blobs = [given.requires_grad_(own.requires_grad) for given, own in zip(pure.blobs(), net.stored_blobs, strict=True)]
    before = [blob.detach().clone() for blob in blobs]

    (scores,), after = form(pure, [x], blobs)([x], blobs)
    gradients = torch.autograd.grad(scores.square().sum(), [blob for blob in blobs if blob.requires_grad])
    assert all(map(torch.equal, net.stored_blobs, before))

    expected = net({"data": x})["score"]
    expected.square().sum().backward()
    assert not all(map(torch.equal, net.stored_blobs, before))
    torch.testing.assert_close(scores, expected)
    torch.testing.assert_close(list(gradients), [blob.grad for blob in net.stored_blobs if blob.requires_grad])
    torch.testing.assert_close(after, [blob.detach() for blob in net.stored_blobs])
