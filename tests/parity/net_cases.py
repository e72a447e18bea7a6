"""Nets that exercise the wiring, the older formats, and the patterns that rewrites look for."""

from tests.parity import layer_cases
from tests.parity.building import MAP, TESTING, Case, layer, net


def dense(bottom, top, more="", outputs=3):
    return layer("InnerProduct", bottom, top, f"num_output: {outputs}", more, name=top)


def convolution(bottom, top, options="", outputs=4, more=""):
    return layer("Convolution", bottom, top, f"num_output: {outputs} {options or 'kernel_size: 1'}", more, name=top)


def normalised(blob, rectifier="ReLU"):
    return layer("BatchNorm", blob, blob) + layer("Scale", blob, blob, "bias_term: true") + layer(rectifier, blob, blob)


RULES = (
    dense("x", "always"),
    dense("x", "training", "include { phase: TRAIN }"),
    dense("x", "both_stages", 'include { stage: "a" stage: "b" }'),
    dense("x", "either_stage", 'include { stage: "a" } include { stage: "b" }'),
    dense("x", "not_b", 'include { not_stage: "b" }'),
    dense("x", "middle_levels", "include { min_level: 1 max_level: 2 }"),
    dense("x", "excluded", 'exclude { phase: TEST stage: "a" } exclude { min_level: 3 }'),
    layer("Dropout", "x", "own_phase", more="phase: TEST"),
)
BLOCK = (
    convolution("x", "first", "kernel_size: 3 pad: 1 bias_term: false"),
    normalised("first"),
    convolution("first", "second", "kernel_size: 3 pad: 1 group: 4 bias_term: false"),
    normalised("second", "PReLU"),
    layer("Eltwise", "first second", "y"),
    layer("ReLU", "y", "y"),
)
ROWS = {"x": (4, 3)}
LABELLED = {"x": (4, 3), "label": (4,)}
STRUCTURE = {
    **{
        f"rules {state}": net(ROWS, *RULES, probes="", backward=False, **state)
        for state in ({}, TESTING, {"stages": ["a"], "level": 1, **TESTING}, {"stages": ["b", "a"], "level": 3})
    },
    "splits and output order": net(
        ROWS,
        *(dense("x", top, "loss_weight: 1") for top in ("a2", "a10", "B", "a")),
        dense("x", "hidden"),
        layer("ReLU", "hidden", "hidden"),
        layer("Eltwise", "hidden hidden", "y", "operation: PROD"),
        dense("x", "unused"),
        layer("Silence", "unused", ""),
    ),
    "a weighted top that is also read": net(ROWS, dense("x", "code", "loss_weight: 0.5"), dense("code", "y")),
    "loss weights": net(
        LABELLED,
        dense("x", "scores"),
        layer("SoftmaxWithLoss", "scores label", "", name="unnamed"),
        layer("EuclideanLoss", "scores x", "watched", more="loss_weight: 0"),
        layer("EuclideanLoss", "scores x", "negative", more="loss_weight: -0.3"),
        probes="",
    ),
    "shared blobs": net(
        ROWS,
        dense("x", "first", 'param { name: "w" } param { name: "b" lr_mult: 2 }'),
        dense("first", "y", 'param { name: "w" }'),
        dense("x", "y2", 'param {} param { name: "b" }'),
        probes="y y2",
    ),
    "blobs shared by count": net(
        ROWS,
        dense("x", "first", 'param { name: "w" }', outputs=2),
        dense("first", "y", 'param { name: "w" share_mode: PERMISSIVE }'),
    ),
    "frozen blobs": net(
        ROWS, dense("x", "first", "param { lr_mult: 0 }"), dense("first", "y", "param {} param { lr_mult: 0 }")
    ),
    "propagate_down": net(
        ROWS,
        dense("x", "first"),
        dense("first", "cut", "propagate_down: false"),
        dense("x", "other"),
        layer("Eltwise", "cut other x", "y", more="propagate_down: [true, false, true]"),
    ),
    "force_backward": net(
        ROWS, "force_backward: true\n", dense("x", "first"), dense("first", "y", "propagate_down: false")
    ),
    "residual block": net({"x": MAP}, *BLOCK, passes=2),
    "residual block in testing": net({"x": MAP}, *BLOCK, **TESTING),
    "skip net": net(
        {"x": (1, 2, 9, 11), "sparse": (1, 1, 9, 11)},
        convolution("x", "fine", "kernel_size: 3 pad: 6"),
        layer("ReLU", "fine", "fine"),
        layer("Pooling", "fine", "pooled", "kernel_size: 2 stride: 2"),
        convolution("pooled", "coarse", "kernel_size: 3", outputs=3),
        layer("Deconvolution", "coarse", "up", "num_output: 3 kernel_size: 4 stride: 2 bias_term: false"),
        layer("Crop", "up x", "score", "offset: 4"),
        layer("SoftmaxWithLoss", "score sparse", "loss", more="loss_param { ignore_label: 255 normalize: false }"),
        probes="",
    ),
    "V1 layers": Case(
        """input: "x" input_dim: [2, 3, 5, 4] input: "label" input_dim: [2, 1, 1, 1]
        layers { name: "c" type: CONVOLUTION bottom: "x" top: "c" blobs_lr: [1, 0] weight_decay: [1, 0]
                 convolution_param { num_output: 3 kernel_size: 3 } }
        layers { name: "r" type: RELU bottom: "c" top: "c" }
        layers { name: "a" type: INNER_PRODUCT bottom: "c" top: "a" param: "w" inner_product_param { num_output: 3 } }
        layers { name: "b" type: INNER_PRODUCT bottom: "c" top: "b" param: "w" blob_share_mode: PERMISSIVE
                 inner_product_param { num_output: 3 } }
        layers { name: "e" type: ELTWISE bottom: "a" bottom: "b" top: "e" exclude { phase: TRAIN } }
        layers { name: "loss" type: SOFTMAX_LOSS bottom: "e" bottom: "label" top: "loss" loss_weight: 2 }""",
        {"backward": True},
    ),
    "V1 data": Case(
        """layers { name: "d" type: DATA top: "data" top: "label" data_param { source: "raw" backend: LMDB
                    batch_size: 2 scale: 0.5 mean_file: "mean.binaryproto" crop_size: 3 } }"""
    ),
    "V0 layers": Case(
        """input: "x" input_dim: [2, 4, 5, 4]
        layers { bottom: "x" top: "padded" layer { name: "pad" type: "padding" pad: 2 } }
        layers { bottom: "padded" top: "c"
                 layer { name: "c" type: "conv" num_output: 4 kernelsize: 3 stride: 2 group: 2 biasterm: false } }
        layers { bottom: "c" top: "c" layer { name: "r" type: "relu" } }
        layers { bottom: "c" top: "n" layer { name: "n" type: "lrn" local_size: 3 alpha: 0.5 } }
        layers { bottom: "n" top: "p" layer { name: "p" type: "pool" pool: AVE kernelsize: 2 stride: 2 } }
        layers { bottom: "p" top: "f" layer { name: "f" type: "innerproduct" num_output: 3 } }
        layers { bottom: "f" top: "f" layer { name: "d" type: "dropout" dropout_ratio: 0.3 } }
        layers { bottom: "f" top: "prob" layer { name: "s" type: "softmax" } }"""
    ),
}

GROUPS = layer_cases.GROUPS | {"structure": STRUCTURE}
