import pytest
import torch

from tests.layers.one_layer import applied, top_of

X = torch.linspace(-3, 3, 13)


@pytest.mark.parametrize("beta", [1, 2.5])
def test_swish_follows_its_formula(beta):
    torch.testing.assert_close(top_of("Swish", f"beta: {beta}", X), X / (1 + torch.exp(-beta * X)))


def test_clip_holds_values_and_passes_the_gradient_between_its_limits():
    x = X.clone().requires_grad_()
    y = top_of("Clip", "min: -1 max: 2", x)
    y.sum().backward()
    assert y.tolist() == [min(max(value, -1), 2) for value in X.tolist()]
    assert x.grad.tolist() == [-1 <= value <= 2 for value in X.tolist()]


def test_dropout_drops_its_share_and_keeps_the_mean():
    y = top_of("Dropout", "dropout_ratio: 0.2", torch.ones(20_000))
    assert y.unique().tolist() == [0, 1.25]
    assert (y == 0).float().mean() == pytest.approx(0.2, abs=0.01)


def test_dropout_depends_only_on_seed_step_and_rank():
    def mask(**context):
        return top_of("Dropout", "", torch.ones(100), **context).tolist()

    running = applied("Dropout", "", (100,))
    masks = [running({"x0": torch.ones(100)})["y"].tolist() for _ in range(3)]
    assert masks[2] == mask(step=2)
    assert all(other != masks[0] for other in (masks[1], mask(seed=1), mask(rank=1)))
