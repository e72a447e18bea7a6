"""The layers that no fork at hand runs rightly, against their formulas. tests/parity has the others."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from recaffe.errors import DataError, NetError
from recaffe.formats import schema
from recaffe.formats.schema import TRAIN
from recaffe.formats.weights import read_weights, write_weights
from recaffe.net.loading import load_weights
from tests.layers.forks.running import net_of, normal, through

POOL = "pooling_param { kernel_size: 2 stride: 2 }"


@pytest.mark.parametrize(
    "text",
    [
        f"""layer {{ name: "p" type: "Pooling" bottom: "x" top: "p" top: "m" {POOL} }}
        layer {{ name: "u" type: "Upsample" bottom: "p" bottom: "m" top: "y" }}""",
        f"""layers {{ name: "p" type: POOLING bottom: "x" top: "p" top: "m" {POOL} }}
        layers {{ name: "u" type: UNPOOLING bottom: "p" bottom: "m" top: "y"
                  unpooling_param {{ unpool: MAX kernel_size: 2 stride: 2 unpool_size: 6 }} }}""",
    ],
)
def test_unpooling_and_its_gradient_are_torchs(text):
    x, weights = normal(2, 3, 6, 6).requires_grad_(), normal(2, 3, 6, 6, seed=1)
    ours, expected = net_of(text, x=x.shape)({"x": x})["y"], F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)
    torch.testing.assert_close(*((y, torch.autograd.grad(y, x, weights)) for y in (ours, expected)))


def test_a_mask_beyond_the_top_is_an_error():
    with pytest.raises(DataError, match="mask value 4"):
        through("Upsample", x=[[[[1]]]], mask=[[[[4]]]])


def test_segnets_bn_uses_each_batchs_statistics_in_any_phase():
    x = normal(2, 3, 4, 5).requires_grad_()
    net, tops = through(
        "BN", "bn_param { scale_filler { value: 2 } shift_filler { value: 1 } }", tops="y mean var", x=x
    )
    variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
    expected, weights = 2 * (x - mean) / (variance + 1e-9).sqrt() + 1, normal(2, 3, 4, 5, seed=1)
    torch.testing.assert_close([tops["y"], tops["mean"], tops["var"]], [expected, mean, variance])
    torch.testing.assert_close(*(torch.autograd.grad(y, x, weights) for y in (tops["y"], expected)))
    assert [blob.shape for blob in net.stored_blobs] == [(1, 3, 1, 1)] * 2


@pytest.mark.parametrize(("count", "expected"), [(2, [-1, 3]), (4, [-1, 1])])
def test_a_bn_without_options_goes_by_its_number_of_blobs(count, expected):
    x = torch.tensor([0.0, 2]).view(2, 1, 1, 1)
    net, _ = through("BN", x=x)
    load_weights(net, "given", {"it": [np.full((1, 1, 1, 1), value, np.float32) for value in (2, 1, 2, 4)[:count]]})
    assert net({"x": x})["y"].flatten().tolist() == pytest.approx(expected, abs=1e-4)
    assert len(net.weights()["it"]) == count


NV_OPTIONS = [
    "batch_norm_param { scale_bias: true }",
    "param {} param {} batch_norm_param { scale_filler { value: 1 } }",
]


@pytest.mark.parametrize("options", NV_OPTIONS)
@pytest.mark.parametrize(("order", "axes"), [("gb.mv", 4), ("gbmv.", 1), ("gbmv.", 4), ("mv.gb", 1)])
def test_nvcaffes_batch_norm_reads_and_saves_each_order(order, axes, options):
    parts = {"g": [2, 3], "b": [1, -1], "m": [0.5, 1], "v": [4, 9], ".": [0]}
    arrays = [np.float32(parts[role]).reshape((1, -1, 1, 1) if axes == 4 else -1) for role in order]
    x = normal(1, 2, 3, 3)
    net, _ = through("BatchNorm", options, x=x)
    load_weights(net, "given", {"it": arrays})
    expected = F.batch_norm(x, *(torch.tensor(parts[role]).float() for role in "mvgb"))
    torch.testing.assert_close(net({"x": x})["y"], expected)
    net.save("saved.caffemodel")
    np.testing.assert_equal(read_weights("saved.caffemodel")["it"], arrays)
    assert b"NVBatchNorm" not in Path("saved.caffemodel").read_bytes()


def test_nvcaffes_statistics_start_from_the_first_batch_and_then_move():
    first, second = normal(4, 2, 3, 3), 2 + normal(4, 2, 3, 3, seed=1)
    net, _ = through("BatchNorm", "batch_norm_param { scale_bias: true moving_average_fraction: 0.9 }", TRAIN, x=first)
    net({"x": second})
    (old_variance, old_mean), (variance, mean) = (torch.var_mean(x, (0, 2, 3), correction=0) for x in (first, second))
    torch.testing.assert_close(
        net.layers[1].blobs[:2], [0.9 * old_mean + 0.1 * mean, 0.9 * old_variance + 0.1 * variance]
    )
    assert [blob.lr_mult for blob in net.stored_blobs] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(("kind", "dtype"), list(enumerate(["<f8", "<f4", "<f2"])))
def test_raw_blobs_are_read(kind, dtype):
    values = np.array([[0.5, -2, 1024]], dtype)
    blob = {"shape": {"dim": [1, 3]}, "raw_data_type": kind, "raw_data": values.tobytes()}
    Path("raw.caffemodel").write_bytes(schema.NetParameter(layer=[{"name": "it", "blobs": [blob]}]).SerializeToString())
    [array] = read_weights("raw.caffemodel")["it"]
    assert array.dtype == np.float32 and array.tolist() == values.tolist()


def test_class_weights_scale_the_losses_and_not_their_count():
    scores, labels = normal(2, 3, 2, 2), torch.tensor([0.0, 1, 2, 9, 1, 1, 0, 2]).view(2, 1, 2, 2)
    options = "loss_param { weight_by_label_freqs: true class_weighting: [0.5, 2, 0] ignore_label: 9 }"
    total = F.cross_entropy(scores, labels[:, 0].long(), torch.tensor([0.5, 2, 0]), ignore_index=9, reduction="sum")
    torch.testing.assert_close(through("SoftmaxWithLoss", options, x=scores, label=labels)[1]["y"], total / 7)


def test_heds_loss_balances_each_image():
    x, targets = normal(2, 4), [[1, 0, 0, 0], [0, 0, 0, 0]]
    expected = (0.75 * F.softplus(-x[0, 0]) + 0.25 * F.softplus(x[0, 1:]).sum()) / 2
    torch.testing.assert_close(through("BalancedSigmoidCrossEntropyLoss", x=x, t=targets)[1]["y"], expected)


def test_seg_accuracy_counts_an_absent_class_as_right_and_can_go_on_counting():
    scores = torch.tensor([[1.0, 0, 1, 0], [0, 1, 1, 0], [0, 0, 0, -1]]).view(1, 3, 1, 4)
    options = "seg_accuracy_param { ignore_label: 255 reset: false }"
    net, tops = through("SegAccuracy", options, x=scores, label=[[[[0, 1, 0, 255]]]])
    assert tops["y"].flatten().tolist() == pytest.approx([2 / 3, (1 / 2 + 1) / 2, (1 / 2 + 1 / 2 + 1) / 3])
    assert net({"x": scores, "label": torch.tensor([[[[255.0, 255, 255, 1]]]])})["y"].flatten()[0] == 3 / 4


def test_dropout_can_go_on_in_test_or_scale_there():
    x = torch.ones(40, 50)
    sampled = through("Dropout", "dropout_param { sample_weights_test: true }", x=x)[1]["y"]
    assert sampled.unique().tolist() == [0, 2] and sampled.mean() == pytest.approx(1, abs=0.1)
    options = "dropout_param { dropout_ratio: 0.25 scale_train: false }"
    assert [through("Dropout", options, phase, x=x)[1]["y"].unique().tolist() for phase in (0, 1)] == [[0, 1], [0.75]]


def spatial_dropout(phase):
    text = f"{{'phase': '{phase}', 'p': '0.2'}}"
    return f'python_param {{ module: "spatial_dropout" layer: "SpatialDropoutLayer" param_str: "{text}" }}'


def test_enets_dropout_takes_whole_channels_and_is_no_identity_in_test():
    x = torch.ones(20, 50, 2, 2)
    dropped = through("Python", spatial_dropout("TRAIN"), x=x)[1]["y"]
    assert dropped.flatten(2).std(2).max() == 0 and (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.04)
    assert through("Python", spatial_dropout("TEST"), TRAIN, x=x)[1]["y"].unique().tolist() == [1.25]


def test_a_module_of_the_users_own_wins(tmp_path, monkeypatch):
    import recaffe.pycaffe.python_layer  # noqa: F401

    source = "import caffe\nclass SpatialDropoutLayer(caffe.Layer):\n    def reshape(self, _, top): top[0].reshape(7)\n"
    Path("spatial_dropout.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert through("Python", spatial_dropout("TEST"), x=torch.ones(1, 2))[1]["y"].shape == (7,)
    finally:
        sys.modules.pop("spatial_dropout", None)


def test_crop_center_cuts_both_ends():
    x = normal(1, 2, 7, 6)
    assert torch.equal(
        through("CropCenter", "crop_center_param { crop_size: [0, 0, 2, 1] }", x=x)[1]["y"], x[..., 2:5, 1:5]
    )


@pytest.mark.parametrize("kind", ["ConvolutionDepthwise", "DepthwiseConvolution"])
def test_depthwise_layers_filter_each_channel_alone(kind):
    options = "kernel_size: 2 dilation: 2 weight_filler { type: 'xavier' }"
    options += " num_output: 1" if kind == "ConvolutionDepthwise" else " num_output: 3 group: 3"
    x = normal(2, 3, 5, 5)
    net, tops = through(kind, f"convolution_param {{ {options} }}", x=x)
    torch.testing.assert_close(tops["y"], F.conv2d(x, *net.stored_blobs, dilation=2, groups=3))


def test_darknets_pooling_keeps_the_size_only_where_the_stock_one_does_not_fit():
    text = """layer { name: "up" type: "Upsample" bottom: "x" top: "up" upsample_param { scale: 1 } }
    layer { name: "pool" type: "Pooling" bottom: "up" top: "y" pooling_param { kernel_size: 2 stride: 1 } }"""
    x = normal(1, 1, 4, 4) - 9
    assert net_of(text, x=x.shape)({"x": x})["y"].shape[2:] == (3, 3)
    joined = net_of(text + 'layer { name: "c" type: "Concat" bottom: "y" bottom: "x" top: "c" }', x=x.shape)({"x": x})
    assert torch.equal(joined["c"][:, :1], F.max_pool2d(F.pad(x, (0, 1, 0, 1), value=-math.inf), 2, 1))


def test_clustered_priors_take_their_sizes_as_written():
    options = "prior_box_param { width: [4.5, 8] height: [3, 2] }"
    priors = through("PriorBoxClustered", options, map=torch.zeros(1, 1, 1, 1), image=torch.zeros(1, 1, 10, 20))[1]["y"]
    expected = [7.75 / 20, 0.35, 12.25 / 20, 0.65, 0.3, 0.4, 0.7, 0.6]
    assert priors[0].tolist() == [pytest.approx(expected), pytest.approx([0.1] * 8)]


def detected(scores, corners, options=""):
    priors = [[np.ravel(corners), np.ones(np.size(corners))]]
    settings = f"detection_output_param {{ num_classes: 2 confidence_threshold: 0.5 {options} }}"
    paired = [[each for score in image for each in (1 - score, score)] for image in scores]
    offsets = np.zeros((len(scores), np.size(corners)))
    return through("DetectionOutput", settings, offsets=offsets, scores=paired, priors=priors)[1]["y"][0, 0]


def test_detections_need_more_than_the_threshold_and_none_gives_a_row_for_each_image():
    boxes = [[0, 0, 1, 1], [2, 2, 3, 3]]
    assert detected([[0.5, 0.25], [0.5, 0.75]], boxes).tolist() == [[1, 1, 0.75, 2, 2, 3, 3]]
    assert detected([[0.5, 0.25], [0, 0]], boxes).tolist() == [[0, *[-1] * 6], [1, *[-1] * 6]]


def test_an_inverted_box_overlaps_nothing_and_eta_tightens_suppression():
    assert len(detected([[0.9, 0.8, 0.7]], [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1]])) == 3
    boxes = [[0, 0, 1, 1], [0, 0, 1, 0.6]]
    counts = [len(detected([[0.9, 0.8]], boxes, f"nms_param {{ nms_threshold: 0.7 eta: {eta} }}")) for eta in (1, 0.8)]
    assert counts == [2, 1]


BOXES = [[1, 2.5, 3.5, 17, 12.5], [0, -9, -9, 4, 30], [0, 40, 40, 50, 50], [1, 8, 8, 8, 8]]


def rounded(x):
    return math.copysign(math.floor(abs(x) + 0.5), x)


def bin_of(start, step, index):
    start, step = np.float32(start), np.float32(step)
    return slice(max(math.floor(start + index * step), 0), max(math.ceil(start + (index + 1) * step), 0))


def test_roi_pooling_takes_each_bins_maximum():
    x = normal(2, 3, 9, 10)
    options = "roi_pooling_param { pooled_h: 2 pooled_w: 4 spatial_scale: 0.5 }"
    for (image, *box), found in zip(BOXES, through("ROIPooling", options, x=x, boxes=BOXES)[1]["y"], strict=True):
        left, top, right, bottom = (rounded(0.5 * corner) for corner in box)
        for row, column in np.ndindex(2, 4):
            part = x[image, :, bin_of(top, (bottom - top + 1) / 2, row), bin_of(left, (right - left + 1) / 4, column)]
            torch.testing.assert_close(found[:, row, column], part.amax((1, 2)) if part.numel() else torch.zeros(3))


def test_psroi_pooling_takes_each_bins_mean_from_its_own_channels():
    x = normal(2, 12, 9, 10)
    options = "psroi_pooling_param { output_dim: 3 group_size: 2 spatial_scale: 0.5 }"
    for (image, *box), found in zip(BOXES, through("PSROIPooling", options, x=x, boxes=BOXES)[1]["y"], strict=True):
        left, top, right, bottom = (0.5 * (rounded(corner) + (place > 1)) for place, corner in enumerate(box))
        for row, column in np.ndindex(2, 2):
            rows, columns = bin_of(top, (bottom - top) / 2, row), bin_of(left, (right - left) / 2, column)
            part = x[image, 2 * row + column :: 4, rows, columns]
            torch.testing.assert_close(found[:, row, column], part.mean((1, 2)) if part.numel() else torch.zeros(3))


def test_proposals_are_clipped_anchors_without_small_or_overlapping_ones():
    scores, offsets = torch.zeros(1, 18, 1, 2), torch.zeros(1, 36, 1, 2)
    scores[0, 9] = torch.tensor([0.9, 0.8])  # The first anchor, in both cells.
    scores[0, 12, 0, 1], offsets[0, 14:16, 0, 1] = 1, -3  # The fourth, made too small.
    options = """python_param { module: "rpn.proposal_layer" layer: "ProposalLayer" param_str: "'feat_stride': 16" }"""
    tops = through("Python", options, tops="boxes best", scores=scores, offsets=offsets, facts=[[600, 800, 1]])[1]
    assert tops["boxes"][0].tolist() == [0, 0, 0, 100, 56] and tops["best"][:2, 0].tolist() == pytest.approx([0.9, 0])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("Interp", "", "needs a zoom_factor"),
        ("Interp", "interp_param { zoom_factor: 2 pad_beg: 1 }", "pads of 0 or less"),
        ("Permute", "permute_param { order: [1, 1] }", "at most once"),
        ("ShuffleChannel", "shuffle_channel_param { group: 2 }", "divisor"),
        ("CropCenter", "crop_center_param { crop_size: 1 }", "each axis"),
        ("SoftmaxWithLoss", "loss_param { class_weighting: [1, 2, 3] }", "without weight_by_label_freqs"),
        ("BN", "bn_param { bn_mode: LEARN frozen: true }", "both SegNet's"),
        ("Python", spatial_dropout("TEST").replace("0.2", "a"), "cannot take"),
    ],
)
def test_wrong_options_name_the_layer_by_its_own_type(kind, options, message):
    with pytest.raises(NetError, match=rf'net.prototxt:2: layer "it" \({kind}\) .*{message}'):
        through(kind, options, x=normal(1, 3, 4, 4))


def test_weights_of_as_many_values_point_to_transplant():
    net, _ = through(
        "Convolution", "convolution_param { num_output: 2 kernel_size: 2 bias_term: false }", x=normal(1, 3, 2, 2)
    )
    write_weights("old.caffemodel", net.definition, {"it": [np.zeros((2, 12), np.float32)]})
    with pytest.raises(NetError, match=r"surgery\.transplant"):
        load_weights(net, "old.caffemodel")
