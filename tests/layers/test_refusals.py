import pytest
import torch

from recaffe.errors import DataError, NetError
from tests.layers.one_layer import applied

MAP = (2, 4, 5, 5)
MISTAKES = [
    ("Convolution", "num_output: 3", [MAP], "needs a kernel_size"),
    ("Convolution", "num_output: 3 kernel_size: 1 group: 2", [MAP], "group a divisor"),
    ("Convolution", "num_output: 3 kernel_size: 6", [MAP], "6x6 kernel, and a bottom of only 2x4x5x5"),
    ("Convolution", "num_output: 3 kernel_size: 1", [MAP, MAP], "Give each bottom one top"),
    ("Convolution", 'num_output: 3 kernel_size: 1 weight_filler { type: "Xavier" }', [MAP], 'Did you mean "xavier"'),
    ("Convolution", 'num_output: 3 kernel_size: [1, 2] weight_filler { type: "bilinear" }', [MAP], "square kernels"),
    ("Convolution", "num_output: 4000000000 kernel_size: 1", [MAP], "a blob holds 0 to"),
    ("Pooling", "kernel_size: 2 pad: 2", [MAP], "Pad by less"),
    ("Pooling", "kernel_size: 6", [MAP], "Use a larger input"),
    ("Pooling", "kernel_size: 5 global_pooling: true", [MAP], "Keep one or the other"),
    ("Pooling", "kernel_size: 2", [(2, 4)], "4 axes"),
    ("SPP", "pyramid_height: 4", [MAP], "Lower pyramid_height"),
    ("LRN", "local_size: 4", [MAP], "Make it odd"),
    ("InnerProduct", "", [MAP], "needs a num_output"),
    ("Softmax", "axis: 4", [MAP], "has axis 4, but its bottom is 2x4x5x5"),
    ("Dropout", "dropout_ratio: 1", [MAP], "less than 1"),
    ("Clip", "min: 1", [MAP], "needs a clip_param"),
    ("Log", "base: 0", [MAP], "Make it positive"),
    ("Eltwise", "", [MAP, (2, 4, 5, 6)], "2x4x5x5 and 2x4x5x6"),
    ("Eltwise", "coeff: 1", [MAP, MAP], "1 values of coeff for 2 bottoms"),
    ("Scale", "", [MAP, (2, 4)], "cannot line up 2x4 with 2x4x5x5 from axis 1"),
    ("Bias", "num_axes: 4", [MAP], "num_axes 4"),
    ("Crop", "offset: 1", [MAP, MAP], "cannot cut 2x4x5x5 to 2x4x5x5 at offset"),
    ("Crop", "offset: [0, 0, 0]", [MAP, MAP], "3 offsets for 2 axes"),
    ("Concat", "", [MAP, (2, 4, 5, 6)], "cannot join"),
    ("Slice", "slice_point: 2", [MAP], "slice_point"),
    ("Reshape", "shape { dim: [7, -1] }", [MAP], "cannot give"),
    ("Reshape", "shape { dim: [-1, -1] }", [MAP], "cannot give"),
    ("Reshape", "shape { dim: [0, 0, 0, 0, 0] }", [MAP], "cannot give"),
    ("Tile", "", [MAP], "tiles of 1 or more"),
    ("ArgMax", "axis: 1 top_k: 5", [MAP], "top_k 5"),
    ("SoftmaxWithLoss", "", [MAP, (2,)], "need 2x5x5 labels"),
    ("Accuracy", "top_k: 5", [(2, 4), (2,)], "top_k 5 for 4 classes"),
    ("InfogainLoss", "", [(2, 4), (2,)], "needs its matrix"),
    ("EuclideanLoss", "", [MAP, (2, 4)], "cannot compare"),
    ("LSTM", "num_output: 2", [(3, 2, 4), (2, 3)], "TxN markers"),
    ("Input", "shape { dim: 1 } shape { dim: 1 }", [], "2 values of shape for 1 tops"),
    ("Data", "", [], 'use "Input"'),
]


@pytest.mark.parametrize(("kind", "options", "shapes", "message"), MISTAKES)
def test_a_wrong_layer_is_refused_by_name_when_the_net_is_built(kind, options, shapes, message):
    with pytest.raises(NetError, match=rf'layer "{kind.lower()}_y" \({kind}\) .*{message}'):
        applied(kind, options, *shapes)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Convolution", "num_output: 1 kernel_size: 1"),
        ("InnerProduct", "num_output: 1"),
        ("BatchNorm", ""),
        ("PReLU", ""),
    ],
)
def test_an_input_that_no_longer_fits_the_blobs_is_refused(kind, options):
    with pytest.raises(NetError, match=r"was built for .* but its bottom is 2x3x5x5"):
        applied(kind, options, MAP)({"x0": torch.zeros(2, 3, 5, 5)})


def test_an_index_out_of_range_is_refused():
    with pytest.raises(DataError, match="found the index 3, and expected 0 to 2"):
        applied("Embed", "num_output: 1 input_dim: 3", (1,))({"x0": torch.tensor([3.0])})
    with pytest.raises(DataError, match="found the index -1, and expected 0 to 1"):
        applied("BatchReindex", "", MAP, (1,))({"x1": torch.tensor([-1.0])})
