"""Each of torch's private parts that we use, against its public equal. A failure means that torch has changed it."""

import re
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

import recaffe
from recaffe.layers import internals
from recaffe.layers.geometry import Window

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")


def draw(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def test_no_other_module_uses_one():
    private = re.compile(r"torch(\.\w+)*\._[a-z]|torch\.ops|\._base\b|(?<!self)\._version\b")
    users = [path.name for path in Path(recaffe.__file__).parent.rglob("*.py") if private.search(path.read_text())]
    assert users == ["internals.py"]


def test_a_view_knows_its_base_and_a_write_raises_the_version():
    x = torch.zeros(6)
    before = internals.version_of(x)
    x.view(2, 3).add_(1)
    assert internals.base_of(x.view(2, 3)) is x and internals.version_of(x) > before


def test_the_processors_abilities_are_those_that_linux_lists():
    if not Path("/proc/cpuinfo").exists():
        pytest.skip("needs Linux")
    flags = Path("/proc/cpuinfo").read_text().split()
    assert (internals.cpu_has_bfloat16(), internals.cpu_has_amx()) == ("avx512_bf16" in flags, "amx_tile" in flags)


def test_operations_on_lists_change_each_tensor():
    tensors, others = [draw(2), draw(3, 4)], [draw(1, 2)[0], draw(1, 3, 4)[0]]
    expected = [(3 * x / 2 + y).lerp(y, 0.25) for x, y in zip(tensors, others, strict=True)]
    internals.multiply_each(tensors, 3)
    internals.divide_each(tensors, torch.tensor(2.0))
    internals.add_each(tensors, others)
    internals.move_each(tensors, others, 0.25)
    torch.testing.assert_close(tensors, expected)


def test_fused_sgd_scales_the_gradient_and_keeps_a_history():
    w, g, h = draw(5), draw(1, 5)[0], torch.ones(5)
    history = 0.9 * h + g / 2 + 0.1 * w
    expected = w - history
    options = {"dampening": 0, "nesterov": False, "maximize": False, "is_first_step": False}
    internals.fused_sgd([w], [g], [h], grad_scale=torch.tensor(2.0), weight_decay=0.1, momentum=0.9, lr=1, **options)
    torch.testing.assert_close((w, h), (expected, history))


@pytest.mark.parametrize(("name", "public"), [("fused_adam", torch.optim.Adam), ("fused_adamw", torch.optim.AdamW)])
def test_fused_adam_takes_the_public_optimisers_step(name, public):
    w, g, expected = draw(5), draw(1, 5)[0], draw(5).requires_grad_()
    expected.grad = g / 2
    public([expected], lr=0.1, eps=0.5, weight_decay=0.2).step()
    options = {
        "lr": 0.1,
        "eps": 0.5,
        "weight_decay": 0.2,
        "beta1": 0.9,
        "beta2": 0.999,
        "grad_scale": torch.tensor(2.0),
    }
    state = [torch.zeros(5)], [torch.zeros(5)], [], [torch.tensor(1.0)]
    getattr(internals, name)([w], [g], *state, amsgrad=False, maximize=False, **options)
    torch.testing.assert_close(w, expected.detach())


@needs_onednn
def test_onednns_product_is_the_matrix_product():
    torch.testing.assert_close(internals.onednn_product(draw(9, 20), draw(11, 20).T), draw(9, 20) @ draw(11, 20).T)


@needs_onednn
@pytest.mark.parametrize("slope", [None, 0, 0.1])
def test_onednns_packed_convolution_is_the_convolution_and_its_relu(slope):
    x, weight, bias = draw(2, 4, 9, 8).contiguous(memory_format=torch.channels_last), draw(6, 2, 3, 3), draw(6)
    window = Window(kernel=(3, 3), stride=(2, 1), pad=(1, 0), dilation=(1, 2))
    packed = internals.onednn_packed(weight, window, 2, x.shape)
    expected = F.leaky_relu(F.conv2d(x, weight, bias, (2, 1), (1, 0), (1, 2), 2), 1 if slope is None else slope)
    torch.testing.assert_close(internals.onednn_convolution(x, packed, bias, window, 2, slope), expected)
