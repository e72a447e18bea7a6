import numpy as np
import pytest
import torch

from recaffe.errors import NetError
from recaffe.layers.spec import NetSpec
from recaffe.layers.spec import layers as L
from recaffe.net.coordinates import crop
from recaffe.net.interpolation import interpolate
from recaffe.net.network import Network


@pytest.mark.parametrize("seed", range(15))
def test_derived_offsets_equal_measured_ones(seed):
    """Means and bilinear upsampling keep a ramp as it is, so after the right crop each pixel holds its own column."""
    rng = np.random.default_rng(seed)
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 1, 128, 128]})
    x, stride = L.Convolution(n.data, num_output=1, kernel_size=1, pad=60, weight_filler={"value": 1}), 1
    for _ in range(rng.integers(1, 4)):
        kernel, pad, dilation = (int(rng.choice(choices)) for choices in ([1, 3], [0, 1, 2], [1, 2]))
        x = L.Convolution(
            x, num_output=1, kernel_size=kernel, pad=pad, dilation=dilation, weight_filler={"value": kernel**-2}
        )
        x, stride = L.Pooling(x, pool="AVE", kernel_size=int(rng.choice([2, 4])), stride=2), 2 * stride
    n.out = crop(L.Deconvolution(x, num_output=1, kernel_size=2 * stride, stride=stride), n.data)
    net = Network(n.to_proto())
    interpolate(net)
    ramp = torch.arange(128.0).expand(1, 1, 128, 128)
    torch.testing.assert_close(net({"data": ramp})["out"][0, 0, 64, 60:68], ramp[0, 0, 64, 60:68])


def test_tops_that_cannot_be_aligned_are_refused():
    data = L.Input(shape={"dim": [1, 1, 8, 8]})
    with pytest.raises(NetError, match="strides"):
        crop(L.Pooling(data, kernel_size=2, stride=2), data)
    with pytest.raises(NetError, match="Pad more"):
        crop(L.Convolution(data, kernel_size=3), data)
    with pytest.raises(NetError, match="no common source"):
        crop(L.InnerProduct(data), data)
