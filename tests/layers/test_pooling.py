import random

import numpy as np
import pytest
import torch

from recaffe.formats import schema
from tests.layers.one_layer import top_of


def naive_pooling(x, method, kernel, stride, pad, rounding):
    def starts(size):
        count = int(rounding((size + 2 * pad - kernel) / stride)) + 1
        return [index * stride - pad for index in range(count - (pad > 0 and (count - 1) * stride >= size + pad))]

    def pooled(row, column):
        window = x[max(row, 0) : row + kernel, max(column, 0) : column + kernel]
        area = min(kernel, x.shape[0] + pad - row) * min(kernel, x.shape[1] + pad - column)
        return 0 if not window.size else window.max() if method == "MAX" else window.sum() / area

    return [[pooled(row, column) for column in starts(x.shape[1])] for row in starts(x.shape[0])]


def test_random_windows_pool_as_a_naive_loop_does():
    draw = random.Random(0)
    for _ in range(300):
        kernel, stride = draw.randint(1, 5), draw.randint(1, 4)
        pad, method, mode = draw.randrange(kernel), draw.choice(["MAX", "AVE"]), draw.choice(["CEIL", "FLOOR"])
        x = torch.randn(1, 1, draw.randint(kernel, 9), draw.randint(kernel, 9), generator=torch.Generator())
        options = f"pool: {method} kernel_size: {kernel} stride: {stride} pad: {pad} round_mode: {mode}"
        wanted = naive_pooling(x[0, 0].numpy(), method, kernel, stride, pad, np.ceil if mode == "CEIL" else np.floor)
        np.testing.assert_allclose(top_of("Pooling", options, x)[0, 0], wanted, atol=1e-6, err_msg=options)


def test_stochastic_pooling_draws_in_proportion_to_the_values():
    x = torch.tensor([[1.0, 0], [3, 4]]).repeat(4000, 1, 1, 1).requires_grad_()
    y = top_of("Pooling", "pool: STOCHASTIC kernel_size: 2", x)
    y.sum().backward()
    assert x.grad.mean(0).flatten().tolist() == pytest.approx([1 / 8, 0, 3 / 8, 4 / 8], abs=0.025)
    assert torch.equal((x.grad * x).sum((2, 3), keepdim=True), y)


def test_stochastic_pooling_gives_the_expected_value_in_testing():
    x = torch.tensor([[[[1.0, 0, 0], [3, 4, 0]]]])
    y = top_of("Pooling", "pool: STOCHASTIC kernel_size: 2 stride: 2", x, phase=schema.TEST)
    assert y.flatten().tolist() == [26 / 8, 0]
