"""Small nets with the forks' layers, for Sophgo's fork of Caffe to run.

Left to formulas, in tests/layers/forks: what it lacks, and what it gets wrong.
"""

from tests.parity.building import FORWARD, MAP, SMALL, TESTING, each, layer, merged, net

FILLED = "slope_filler { value: 1 }"
PRIORS = "min_size: 4.7 max_size: 9 aspect_ratio: [2, 3] variance: [0.1, 0.1, 0.2, 0.2]"


def unpooled(options, x=(2, 3, 6, 4), pooling="kernel_size: 2 stride: 2"):
    """That fork's backward pass crashes here."""
    pool = layer("Pooling", "x", "pooled mask", f"pool: MAX {pooling}")
    return net({"x": x}, pool, layer("Upsample", "pooled mask", "y", options), **FORWARD)


def detections(options, classes=3, sets=1):
    """Its threshold lets every prior through, since that fork turns the others into rows for prior 0."""
    inputs = {"fixed_map": (2, 1, 2, 3), "fixed_image": (2, 1, 16, 24)}
    inputs |= {"image_offsets": (2, 36 * 4 * sets), "positive": (2, 36 * classes)}
    priors = layer("PriorBox", "fixed_map fixed_image", "priors", PRIORS)
    output = layer("DetectionOutput", "image_offsets positive priors", "found", f"num_classes: {classes} {options}")
    return net(inputs, priors, output, probes="", **FORWARD, **TESTING)


NMS = "confidence_threshold: 0.01 nms_param { nms_threshold: 0.3 top_k: 20 }"

CASES = merged(
    each("Interp", "zoom_factor: 3", "shrink_factor: 2", "shrink_factor: 4 zoom_factor: 3", x=MAP),
    each("Interp", "height: 9 width: 1", "zoom_factor: 2 pad_beg: -1 pad_end: -2", "zoom_factor: 1", x=MAP),
    each("BN", FILLED, f"{FILLED} momentum: 0.5 eps: 0.1", f"{FILLED} frozen: true", job={"passes": 2}),
    each("BN", FILLED, job=TESTING | FORWARD),
    each("BN", "scale_filler { value: 1 } bn_mode: INFERENCE", job=TESTING | FORWARD),
    {
        "Upsample by its scale": unpooled("scale: 2"),
        "Upsample to a size": unpooled("scale: 2 upsample_h: 7 upsample_w: 5", x=(1, 2, 7, 5)),
        "Upsample less a row": unpooled("scale: 2 pad_out_h: true", x=(1, 2, 5, 4)),
    },
    each("Upsample", "scale: 3"),
    each("Permute", "order: [0, 2, 3, 1]", "order: 2"),
    each("Normalize", "", "across_spatial: false"),
    each("Normalize", "channel_shared: false", "across_spatial: false channel_shared: false eps: 0.1", job=FORWARD),
    each("Axpy", a=(2, 3, 1, 1), x=SMALL, other=SMALL),
    each("ShuffleChannel", "group: 2", "group: 3", x=(2, 6, 2, 3)),
    each(
        "ConvolutionDepthwise",
        "num_output: 3 kernel_size: 3 pad: 1 stride: 2",
        x=MAP,
    ),
    each("ReLU6", "", "negative_slope: 0.1", huge=SMALL),
    each("Mish", job=FORWARD),  # That fork's gradient is not the formula's.
    each("Pooling", "kernel_size: 3 stride: 2 ceil_mode: false", "kernel_size: 2 stride: 2 ceil_mode: true", x=MAP),
    each(
        "PriorBox",
        PRIORS,
        "min_size: [3, 8] aspect_ratio: [2, 0.5] flip: false clip: true",
        "min_size: 5 img_h: 40 img_w: 30 step: 7 offset: 0.2 variance: 0.3",
        job=FORWARD,
        fixed_map=(1, 1, 2, 3),
        fixed_image=(1, 1, 16, 24),
    ),
    {
        f"DetectionOutput {options}": detections(f"{NMS} {options}", **more)
        for options, more in [
            ("code_type: CENTER_SIZE", {}),
            ("code_type: CORNER keep_top_k: 9", {}),
            ("code_type: CORNER_SIZE background_label_id: 2", {}),
            ("code_type: CENTER_SIZE variance_encoded_in_target: true", {}),
            ("code_type: CENTER_SIZE share_location: false", {"sets": 3}),
        ]
    },
)
