import pytest
import torch

from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net.network import Network

WEIGHTS = [0.5, 2, 1, 3]


def loss_of(scores, labels, layer=L.SegmentationLoss, loss_param=None, **options):
    n = NetSpec()
    n.scores, n.labels = L.Input(shape=[{"dim": list(x.shape)} for x in (scores, labels)], ntop=2)
    n.loss = layer(n.scores, n.labels, loss_param={"ignore_label": 255, **(loss_param or {})}, **options)
    loss = Network(n.to_proto())({"scores": scores, "labels": labels})["loss"]
    return loss, torch.autograd.grad(loss, scores)[0]


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    scores = 3 * torch.randn(2, 4, 5, 7, generator=generator)
    return scores.requires_grad_(), torch.tensor([0.0, 1, 3, 255])[torch.randint(4, (2, 1, 5, 7), generator=generator)]


@pytest.mark.parametrize(
    "loss_param",
    [{}, {"normalize": False}, {"normalize": True}, *({"normalization": mode} for mode in range(4))],
    ids=str,
)
def test_without_options_it_is_softmax_with_loss(loss_param, batch):
    torch.testing.assert_close(
        *(loss_of(*batch, layer, loss_param) for layer in (L.SegmentationLoss, L.SoftmaxWithLoss))
    )


@pytest.mark.parametrize(("gamma", "dice"), [(0, 0), (2, 0), (0, 0.5), (0.5, 2)])
def test_loss_and_gradient_follow_the_formula(gamma, dice, batch):
    scores, labels = batch
    labelled = labels[:, 0] != 255
    p, truth = scores.softmax(1).movedim(1, -1)[labelled], labels[:, 0][labelled].long()
    own, weights = p[range(len(p)), truth], torch.tensor(WEIGHTS)[truth]
    overlaps = [(2 * p[truth == c, c].sum() + 1) / (p[:, c].sum() + (truth == c).sum() + 1) for c in (0, 1, 3)]
    expected = -(weights * (1 - own) ** gamma * own.log()).sum() / weights.sum() + dice * (1 - sum(overlaps) / 3)
    found = loss_of(scores, labels, class_weight=WEIGHTS, focal_gamma=gamma, dice_weight=dice)
    torch.testing.assert_close(found, (expected, torch.autograd.grad(expected, scores)[0]))


def test_a_batch_that_is_all_void_has_no_loss(batch):
    loss, gradient = loss_of(batch[0], torch.full_like(batch[1], 255), dice_weight=1, focal_gamma=0.5)
    assert loss == 0
    assert not gradient.any()
