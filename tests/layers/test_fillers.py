import math

import pytest
import torch

from recaffe.formats import schema
from recaffe.layers.fillers import fill
from tests.layers.one_layer import applied

SHAPE = (50, 200, 2, 2)
FANS = {"FAN_IN": 800, "FAN_OUT": 200, "AVERAGE": 500}


def filled(**options):
    return fill(SHAPE, schema.FillerParameter(**options), torch.Generator().manual_seed(0))


def assert_moments(values, mean, deviation):
    assert values.mean() == pytest.approx(mean, abs=deviation / 50)
    assert values.std() == pytest.approx(deviation, rel=0.02)


def test_the_default_filler_gives_zeros():
    assert not filled().any()


def test_uniform_and_gaussian_have_their_moments():
    assert_moments(filled(type="uniform", min=-1, max=3), 1, 4 / math.sqrt(12))
    assert_moments(filled(type="gaussian", mean=2, std=0.5), 2, 0.5)


def test_a_sparse_gaussian_keeps_so_many_values_for_each_input():
    assert (filled(type="gaussian", sparse=10) != 0).sum(0).float().mean() == pytest.approx(10, rel=0.03)


@pytest.mark.parametrize("norm", FANS)
def test_xavier_and_msra_scale_with_the_fan(norm):
    xavier = filled(type="xavier", variance_norm=norm)
    assert xavier.abs().max() == pytest.approx(math.sqrt(3 / FANS[norm]), rel=1e-3)
    assert_moments(xavier, 0, math.sqrt(1 / FANS[norm]))
    assert_moments(filled(type="msra", variance_norm=norm), 0, math.sqrt(2 / FANS[norm]))


def test_each_row_of_a_positive_unitball_sums_to_one():
    values = filled(type="positive_unitball")
    assert values.min() >= 0
    torch.testing.assert_close(values.sum((1, 2, 3)), torch.ones(50))


def test_prelu_and_scale_have_defaults_of_their_own():
    assert applied("PReLU", "", (1, 2)).stored_blobs[0].tolist() == [0.25, 0.25]
    assert [blob.tolist() for blob in applied("Scale", "bias_term: true", (1, 2)).stored_blobs] == [[1, 1], [0, 0]]


def test_dummy_data_draws_again_at_each_step():
    net = applied("DummyData", 'shape { dim: 5 } data_filler { type: "gaussian" }')
    assert net()["y"].tolist() != net()["y"].tolist()
