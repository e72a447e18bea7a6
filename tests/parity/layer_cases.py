"""One-layer nets that exercise every option of every layer."""

from recaffe.formats import schema
from tests.parity.building import FORWARD, LABELS, MAP, SCORES, SMALL, TESTING, Case, each, layer, loss, merged, net

WINDOWS = (
    "kernel_size: 3",
    "kernel_size: 3 stride: 2 pad: 1",
    "kernel_size: 2 dilation: 2 pad: 3",
    "kernel_h: 1 kernel_w: 3 stride_h: 2 stride_w: 1 pad_h: 0 pad_w: 1",
    "kernel_size: [3, 2] stride: [1, 3] pad: [1, 0] dilation: [2, 1]",
    "kernel_size: 1 force_nd_im2col: true",
)
POOLS = (
    "kernel_size: 2",
    "kernel_size: 2 stride: 2",
    "kernel_size: 3 stride: 2",
    "kernel_size: 3 stride: 2 pad: 1",
    "kernel_size: 2 stride: 2 pad: 1",
    "kernel_size: 3 stride: 3 pad: 2",
    "kernel_size: 2 stride: 3 pad: 1",
    "kernel_size: 8 stride: 4",
    "kernel_h: 3 kernel_w: 1 stride_h: 2 stride_w: 2 pad_h: 1 pad_w: 0",
    "global_pooling: true",
)
NORMALISERS = (
    "",
    "ignore_label: 255",
    *(f"ignore_label: 255 normalization: {mode}" for mode in ("FULL", "VALID", "BATCH_SIZE", "NONE")),
    "ignore_label: 255 normalize: true",
    "ignore_label: 255 normalize: false",
    "normalize: false normalization: FULL",
)


def labels_for(loss_param, shape=LABELS):
    return {"sparse" if "255" in loss_param else "label": shape}


ACTIVATIONS = merged(
    each("ReLU", "", "negative_slope: 0.2", "negative_slope: -2"),
    each("ReLU", "", "negative_slope: 0.2", tied=SMALL),
    each("PReLU", "", "channel_shared: true"),
    each("PReLU", x=(4, 3)),
    each("ELU", "", "alpha: 0.3"),
    *(each(kind, **{name: SMALL}) for kind in ("Sigmoid", "TanH", "AbsVal", "BNLL") for name in ("x", "tied")),
    each("BNLL", huge=SMALL),
    each("Threshold", "", "threshold: 0.5", job=FORWARD),
    each("Power", "", "scale: -2 shift: 1", "power: 2 scale: 3", "power: 3 shift: 1", "power: 0", "scale: 0 shift: 2"),
    each("Power", "power: 0.5 scale: 2 shift: 1", "power: -1", positive=SMALL),
    each("Exp", "", "base: 2 scale: 0.5 shift: 1", "shift: -1"),
    each("Log", "", "base: 10 scale: 2 shift: 1", positive=SMALL),
    each("Softmax", "", "axis: 0", "axis: -1"),
    each("Dropout", "", "dropout_ratio: 0.9", job=TESTING),
)

CONVOLUTIONS = merged(
    *(
        merged(
            each(kind, *(f"num_output: 2 {window}" for window in WINDOWS), x=(2, 2, 7, 6)),
            each(kind, "num_output: 6 kernel_size: 3 group: 2 bias_term: false", x=(1, 4, 4, 5)),
            each(kind, "num_output: 4 kernel_size: 4 stride: 2 pad: 1 group: 4", x=(1, 4, 4, 5)),
            each(kind, "num_output: 2 kernel_size: 2", tops="y y2", x=SMALL, x2=SMALL),
            each(kind, "num_output: 2 kernel_size: 3 stride: 2", x=(2, 3, 8)),
            each(kind, "num_output: 2 kernel_size: [2, 3, 1] pad: 1", x=(1, 2, 3, 4, 3)),
            each(kind, "num_output: 4 kernel_size: 2 stride: [1, 2, 1, 1] group: 2", x=(2, 2, 2, 3, 2, 3)),
            each(kind, "num_output: 2 kernel_size: 2 axis: 2", x=(2, 2, 3, 4, 3)),
            each(kind, "num_output: 2 kernel_size: 2 axis: 0", x=(3, 4, 3)),
        )
        for kind in ("Convolution", "Deconvolution")
    ),
    each("Im2col", *WINDOWS, x=(1, 2, 5, 4)),
    each("Im2col", "kernel_size: 2", x=(1, 2, 3, 3, 3)),
    each(
        "InnerProduct", *(f"num_output: 3 {x}" for x in ("", "axis: -2", "axis: 0", "transpose: true bias_term: false"))
    ),
    each("Embed", "num_output: 4 input_dim: 5", "num_output: 2 input_dim: 3 bias_term: false", label=(3, 2)),
)

POOLING = merged(
    *(each("Pooling", *(f"pool: {method} {window}" for window in POOLS), x=(1, 2, 7, 6)) for method in ("MAX", "AVE")),
    each("Pooling", *POOLS, tops="y places", tied=(1, 2, 7, 6)),
    each("Pooling", "kernel_size: 1 stride: 2", "pool: AVE kernel_size: 1 stride: 2", x=(1, 2, 5, 7)),
    each("SPP", "pyramid_height: 1", "pyramid_height: 3", "pyramid_height: 3 pool: AVE", x=(2, 2, 11, 7)),
)

NORMALISATION = merged(
    each("LRN", "", "local_size: 3 alpha: 0.5 beta: 0.6 k: 2", "local_size: 1", "local_size: 15", x=(2, 6, 3, 2)),
    each("LRN", "norm_region: WITHIN_CHANNEL local_size: 3 k: 2", "norm_region: WITHIN_CHANNEL alpha: 3 beta: 0.5"),
    each("MVN", "", "across_channels: true", "normalize_variance: false", "eps: 0.5"),
    each("MVN", "across_channels: true", x=(3, 5)),
    each("BatchNorm", "", "moving_average_fraction: 0.9 eps: 0.1", "use_global_stats: true", job={"passes": 3}),
    each("BatchNorm", "", "use_global_stats: false", job=TESTING),
    each("BatchNorm", x=(5, 3)),
    each("BatchNorm", x=(2, 3, 2, 2, 2)),
)

ARITHMETIC = merged(
    each("Eltwise", "", "coeff: [2, -1, 0.5]", "operation: PROD", "operation: MAX", x=SMALL, x2=SMALL, x3=SMALL),
    each("Eltwise", "operation: MAX coeff: [2, 2, 2]", "operation: PROD", tied=SMALL, tied2=SMALL, tied3=SMALL),
    each("Eltwise", "operation: PROD stable_prod_grad: false", x=SMALL, x2=SMALL),
    *(
        merged(
            each(kind, "", "axis: 0", "axis: 2 num_axes: 2", "num_axes: -1", "num_axes: 0", "axis: -1"),
            each(kind, "axis: 0", x=SMALL, x2=SMALL[:2]),
            each(kind, "", x=SMALL, x2=SMALL[1:3]),
            each(kind, "", x=SMALL, x2=()),
        )
        for kind in ("Scale", "Bias")
    ),
    each("Scale", "bias_term: true", "bias_term: true axis: 1 num_axes: 2"),
    each("Scale", "bias_term: true", x=SMALL, x2=SMALL[1:2]),
    each(
        "Reduction", *(f"operation: {name} axis: 2 coeff: 2" for name in ("SUM", "ASUM", "SUMSQ", "MEAN")), "axis: -1"
    ),
    each("Reduction", tops="total", more="loss_weight: 2"),
    each("ArgMax", "", "top_k: 3", "top_k: 2 out_max_val: true", tops="best", job=FORWARD, tied=SMALL),
    each("ArgMax", "axis: 1", "axis: -2 top_k: 2", "axis: 1 out_max_val: true", tops="best", job=FORWARD, tied=SMALL),
    each("ArgMax", tops="best", job=FORWARD, x=(3, 5)),
)

SHAPING = merged(
    each("Split", tops="y y2"),
    each(
        "Crop",
        "",
        "offset: 2",
        "offset: [1, 3]",
        "axis: 1 offset: [1, 0, 2]",
        "axis: -1",
        "axis: 0",
        x=MAP,
        fixed=(1, 2, 4, 3),
    ),
    each("Concat", "", "concat_dim: 0", "axis: -1", x=SMALL, x2=SMALL),
    each("Concat", x=SMALL, x2=(2, 1, 4, 3), x3=SMALL),
    each("Concat"),
    each("Slice", "axis: 2", "slice_point: 1", "slice_dim: 0", "axis: -1 slice_point: 2", tops="y y2"),
    each("Slice", "axis: 2 slice_point: [1, 3]", tops="y y2 y3"),
    each("Reshape", "shape { dim: [0, -1] }", "shape { dim: [-1, 0, 2, 2] }", "shape { dim: [2, 6] } axis: 2"),
    each("Reshape", "shape { dim: 1 } axis: -1", "shape { dim: [1, 1] } axis: 1 num_axes: 0"),
    each("Reshape", "shape { dim: [0, 2, -1] } axis: 1 num_axes: 2", "shape { dim: [3, 1] } axis: -2"),
    {
        # Straight after a Parameter layer, Caffe's Flatten loses the gradient.
        f"Flatten {text}": net({"x": SMALL}, layer("TanH", "x", "t"), layer("Flatten", "t", "y", text))
        for text in ("", "axis: 0", "axis: 1 end_axis: 2", "axis: -2")
    },
    each("Tile", "tiles: 2", "axis: -1 tiles: 3", "axis: 0 tiles: 1"),
    each("BatchReindex", x=(3, 2, 2), label=(7,)),
    {
        "Filter": net(
            {"x": (6, 2), "x2": (6, 1, 3), "flag": (6, 1)},
            layer("Filter", "x x2 flag", "kept kept2"),
            layer("InnerProduct", "kept", "mixed", "num_output: 3"),
            layer("EuclideanLoss", "mixed kept2", "loss"),
            probes="",
        )
    },
)

LOSSES = merged(
    *(loss("SoftmaxWithLoss", loss_param=text, x=SCORES, **labels_for(text)) for text in NORMALISERS),
    loss("SoftmaxWithLoss", loss_param="ignore_label: 255", x=SCORES, void=LABELS),
    loss("SoftmaxWithLoss", loss_param="ignore_label: 0", x=SCORES, label=LABELS),
    loss("SoftmaxWithLoss", "axis: 2", loss_param="normalize: false", x=SCORES, label=(2, 8)),
    loss("SoftmaxWithLoss", x=(5, 3), fraction=(5,)),
    loss("SoftmaxWithLoss", huge=SCORES, label=LABELS),
    *(loss("SigmoidCrossEntropyLoss", loss_param=text, x=(2, 6), **labels_for(text)) for text in NORMALISERS),
    loss("SigmoidCrossEntropyLoss", huge=SMALL, fraction=SMALL),
    *(
        loss("InfogainLoss", loss_param=text, x=SCORES, **labels_for(text), fixed=(1, 1, 4, 4))
        for text in NORMALISERS[:6]
    ),
    loss("InfogainLoss", 'source: "matrix.binaryproto" axis: 2', x=SCORES, label=(2, 8)),
    loss("MultinomialLogisticLoss", positive=(5, 3), label=(5,)),
    loss("HingeLoss", "", "norm: L2", x=(5, 2, 2), label=(5,)),
    loss("EuclideanLoss", x=SMALL, x2=(2, 36)),
    loss("ContrastiveLoss", "margin: 3", "margin: 6 legacy_version: true", x=(9, 3), x2=(9, 3), flag=(9,)),
    loss("ContrastiveLoss", "", tied=(12, 1), tied2=(12, 1), flag=(12,)),
    each("Accuracy", "", "top_k: 2", "ignore_label: 1", tops="share shares", tied=(4, 4, 3, 2), label=(4, 3, 2)),
    each("Accuracy", "axis: -1 ignore_label: 255", tops="share", x=(4, 5, 3), sparse=(4, 5)),
)

SEQUENCE = {"x": (4, 2, 3, 2), "flag": (4, 2)}
STATE = (1, 2, 3)
RECURRENT = merged(
    *(each(kind, "num_output: 3", job={"passes": 2}, **SEQUENCE) for kind in ("RNN", "LSTM")),
    *(each(kind, "num_output: 3", **SEQUENCE, x2=(2, 2, 2)) for kind in ("RNN", "LSTM")),
    each("RNN", "num_output: 3 expose_hidden: true", tops="y y2", **SEQUENCE, x2=STATE),
    each("LSTM", "num_output: 3 expose_hidden: true", tops="y y2 y3", **SEQUENCE, x2=(2, 2), x3=STATE, x4=STATE),
    each("LSTMUnit", tops="y y2", x=(1, 3, 2), x2=(1, 3, 8), flag=(1, 3)),
)


def data(kind, *options, tops="data label", transforms=("",), phase=schema.TEST, **job):
    return {
        f"{kind} {text} {transform}".strip(): Case(
            layer(kind, "", tops, text, transform and f"transform_param {{ {transform} }}"),
            {"phase": phase, "passes": 3} | job,
        )
        for text in options
        for transform in transforms
    }


TRANSFORMS = (
    "",
    'mean_file: "mean.binaryproto" scale: 0.5',
    'mean_file: "mean.binaryproto" crop_size: 3',
    "mean_value: [10, 20, 30] crop_size: 2 scale: 0.1",
    "mean_value: 128",
)
WINDOW_OPTIONS = ("", "context_pad: 2 scale: 0.5", 'crop_mode: "square" context_pad: 1', 'crop_mode: "square"')
DATA = merged(
    data("Data", 'source: "raw" backend: LMDB batch_size: 2', transforms=TRANSFORMS),
    data("Data", 'source: "floats" backend: LMDB batch_size: 2 rand_skip: 3', tops="data", transforms=TRANSFORMS[:3]),
    data("Data", 'source: "encoded" backend: LMDB batch_size: 2', transforms=(*TRANSFORMS[:3], "force_gray: true")),
    data("Data", 'source: "mixed" backend: LMDB batch_size: 1'),
    data("Data", 'source: "mixed" backend: LMDB batch_size: 2', transforms=["crop_size: 3"]),
    data("ImageData", 'source: "images.txt" root_folder: "images/" batch_size: 2', transforms=TRANSFORMS[::2]),
    data("ImageData", 'source: "images.txt" root_folder: "images/" new_height: 3 new_width: 7 is_color: false'),
    data("HDF5Data", 'source: "files.txt" batch_size: 4', tops="data label target"),
    data("MemoryData", "batch_size: 2 channels: 1 height: 2 width: 3", arrays=[4, 1, 2, 3]),
    data(
        "WindowData",
        *(f'source: "windows.txt" root_folder: "images/" batch_size: 3 fg_fraction: 0.4 {x}' for x in WINDOW_OPTIONS),
        transforms=["crop_size: 7 mean_value: [10, 20, 30]"],
        passes=1,
    ),
    data(
        "WindowData",
        'source: "windows.txt" root_folder: "images/" batch_size: 4 context_pad: 1',
        transforms=['crop_size: 4 mean_file: "square_mean.binaryproto"'],
        passes=1,
    ),
    data("DummyData", "shape { dim: [2, 3] } data_filler { value: 2 } data_filler { value: -1 }", passes=1),
    data("DummyData", "num: [1, 2] channels: 2 height: 1 width: 3", passes=1),
    data(
        "DummyData",
        *(f'shape {{ dim: [2, 1, {k}, {k}] }} data_filler {{ type: "bilinear" }}' for k in (4, 5)),
        passes=1,
    ),
)


GROUPS = {
    "activations": ACTIVATIONS,
    "arithmetic": ARITHMETIC,
    "convolutions": CONVOLUTIONS,
    "data": DATA,
    "losses": LOSSES,
    "normalisation": NORMALISATION,
    "pooling": POOLING,
    "recurrent": RECURRENT,
    "shaping": SHAPING,
}
