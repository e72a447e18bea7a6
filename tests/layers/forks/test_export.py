"""Detectors as ONNX, and nets that end in layers that we lack."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import recaffe as caffe
from recaffe.cli.main import main
from recaffe.errors import FormatError
from recaffe.net.export import export_onnx
from tests.layers.forks.running import net_of, normal
from tests.parity.building import layer

FEATURES = 'kernel_size: 4 stride: 4 weight_filler { type: "gaussian" std: 0.2 }'


def conv(top, outputs):
    return layer("Convolution", "data", top, f"num_output: {outputs} {FEATURES}")


def agree(net, **inputs):
    theirs = onnxruntime.InferenceSession("net.onnx").run(None, {name: x.numpy() for name, x in inputs.items()})
    with torch.no_grad():
        ours = list(net(inputs).values())
    torch.testing.assert_close(list(map(torch.tensor, theirs)), ours, rtol=1e-4, atol=1e-4)
    return ours


def test_ssd_gives_the_same_rows_for_many_boxes_and_for_none():
    flat = [
        layer("Permute", x, f"{x}_last", "order: [0, 2, 3, 1]") + layer("Flatten", f"{x}_last", f"{x}_flat")
        for x in "os"
    ]
    settings = "num_classes: 3 code_type: CENTER_SIZE confidence_threshold: 0.5 keep_top_k: 30 nms_param { top_k: 25 }"
    priors = layer("PriorBox", "o data", "priors", "min_size: 9 aspect_ratio: 2")
    text = (
        conv("o", 12)
        + conv("s", 9)
        + "".join(flat)
        + priors
        + layer("DetectionOutput", "o_flat s_flat priors", "y", settings)
    )
    export_onnx(net := net_of(text, data=(1, 3, 16, 16)), "net.onnx")
    assert agree(net, data=normal(2, 3, 40, 28))[0].shape == (1, 1, 60, 7)
    assert agree(net, data=torch.zeros(2, 3, 16, 16))[0][0, 0, :, 1].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("kind", "options"), [("ROIPooling", "pooled_h: 2 pooled_w: 2"), ("PSROIPooling", "output_dim: 2 group_size: 2")]
)
def test_a_detector_with_proposals_gives_the_same_boxes_and_features(kind, options):
    facts = layer("Power", "facts", "sizes", "scale: 0 shift: 1") + layer("Scale", "sizes", "im_info")
    proposals = layer("RegionProposal", "s o im_info", "boxes", "feat_stride: 4 scale: 2")
    text = (
        conv("s", 6)
        + conv("o", 12)
        + conv("f", 8)
        + facts
        + proposals
        + layer(kind, "f boxes", "y", f"{options} spatial_scale: 0.25")
    )
    net = net_of(text, data=(1, 3, 48, 64), facts=(1, 3))
    net.stored_blobs[-1].assign(np.float32([48, 64, 0.5]))
    export_onnx(net, "net.onnx")
    assert len(agree(net, data=normal(1, 3, 48, 64), facts=torch.ones(1, 3))[0]) > 10


def test_a_net_runs_and_exports_up_to_a_blob_before_a_layer_that_we_lack():
    net_of(conv("coarse", 2), data=(1, 3, 8, 8)).save("net.caffemodel")
    tail = (
        'layer { name: "crf" type: "MultiStageMeanfield" bottom: "coarse" top: "fine" multi_stage_meanfield_param {} }'
    )
    Path("net.prototxt").write_text(Path("net.prototxt").read_text() + tail)
    with pytest.raises(FormatError, match=r'(?s)layer type "MultiStageMeanfield".*until=BLOB'):
        caffe.Net("net.prototxt", caffe.TEST)
    assert caffe.Net("net.prototxt", caffe.TEST, weights="net.caffemodel", until="coarse").forward()[
        "coarse"
    ].shape == (1, 2, 2, 2)
    assert main(["export", "net.prototxt", "net.caffemodel", "--until", "coarse", "--out", "net.onnx"]) == 0


def test_until_keeps_only_what_leads_to_its_blob():
    net_of(conv("a", 2) + conv("b", 2) + conv("c", 2), data=(1, 3, 8, 8))
    assert caffe.Net("net.prototxt", caffe.TEST, until="b").forward("b").keys() == {"b"}
