"""Our nets, in stock Caffe layers. Each takes `data` of any size, and gives `score` of that size."""

from collections.abc import Sequence
from typing import Any

from recaffe.data.inputs import CHANNELS
from recaffe.formats import schema
from recaffe.layers.spec import NetSpec, Top
from recaffe.layers.spec import layers as L
from recaffe.layers.spec import params as P
from recaffe.net.coordinates import crop
from recaffe.segmentation.models.parts import (
    DECODER_RATE,
    FROZEN,
    MSRA,
    STATISTICS_FRACTION,
    channelwise_upsampling,
    classifier,
    image_input,
    scores_with_detail,
    skip_decoder,
    unit,
)

VGG16 = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""The channels and the number of convolutions in each block."""

PAPER_SKIP_SCALES = (1e-2, 1e-4)
HUB_SKIP_SCALES = (1.0, 0.5)
"""Factors on pool4 and pool3. The paper's suit Caffe's VGG-16, whose activations run into the thousands."""

WEIGHTS = {"lr_mult": 1, "decay_mult": 1}
BIASES = {"lr_mult": 2, "decay_mult": 0}


def fcn(
    classes: int, stride: int, skip_scales: Sequence[float] = (), scale_input: bool = False, bands: int = CHANNELS
) -> schema.NetParameter:
    """FCN-32s, 16s or 8s on VGG-16, with the reference's layer names and shapes."""
    n = NetSpec()
    x = image_input(n, bands, 500, scale_input)
    for block, (channels, depth) in enumerate(VGG16, 1):
        for index in range(1, depth + 1):
            # The wide pad gives fc6 at least one position, and every input pixel a score.
            pad = 100 if (block, index) == (1, 1) else 1
            n[f"conv{block}_{index}"] = x = _biased_convolution(x, channels, 3, pad=pad, weight_filler=MSRA)
            n[f"relu{block}_{index}"] = x = L.ReLU(x, in_place=True)
        n[f"pool{block}"] = x = L.Pooling(x, pool=P.Pooling.MAX, kernel_size=2, stride=2)
    for index, kernel in (6, 7), (7, 1):
        n[f"fc{index}"] = x = _biased_convolution(x, 4096, kernel, weight_filler=MSRA)
        n[f"relu{index}"] = x = L.ReLU(x, in_place=True)
        n[f"drop{index}"] = x = L.Dropout(x, dropout_ratio=0.5, in_place=True)
    n.score_fr = x = _biased_convolution(x, classes, 1)

    skips = {32: [], 16: [("pool4", "upscore2")], 8: [("pool4", "upscore2"), ("pool3", "upscore_pool4")]}[stride]
    for index, (pool, upscore) in enumerate(skips):
        n[upscore] = x = _dense_upsampling(x, classes, 2)
        skip = n[pool]
        if skip_scales:
            n[f"scale_{pool}"] = skip = L.Scale(skip, filler={"value": skip_scales[index]}, param=[FROZEN])
        n[f"score_{pool}"] = skip = _biased_convolution(skip, classes, 1)
        n[f"score_{pool}c"] = skip = crop(skip, x)
        n[f"fuse_{pool}"] = x = L.Eltwise(x, skip, operation=P.Eltwise.SUM)
    n["upscore" if stride == 32 else f"upscore{stride}"] = x = _dense_upsampling(x, classes, stride)
    n.score = crop(x, n.data)
    return n.to_proto()


def resnet(
    classes: int, depth: int, width: int, scale_input: bool = False, bands: int = CHANNELS
) -> schema.NetParameter:
    """ResNet-18 or 50 with timm's layer names, under the skip decoder."""
    n = NetSpec()
    stem = unit(n, "conv1", "bn1", image_input(n, bands, 256, scale_input), 64, kernel=7, stride=2)
    # Caffe rounds a pool's size up, so this one has a row and a column more than the source's.
    # A 4×4 pool of the image has the right size, and costs next to nothing.
    n.pool1 = L.Pooling(stem, pool=P.Pooling.MAX, kernel_size=3, stride=2, pad=1)
    n.pool1_size = L.Pooling(n.data, pool=P.Pooling.AVE, kernel_size=4, stride=4)
    n.pool1_cropped = x = L.Crop(n.pool1, n.pool1_size)

    features, inputs = [], 64
    for stage, blocks in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth], 1):
        channels = 32 << stage
        for block in range(blocks):
            stride = 2 if stage > 1 and block == 0 else 1
            basic = [(channels, 3, stride), (channels, 3, 1)]
            bottleneck = [(channels, 1, 1), (channels, 3, stride), (4 * channels, 1, 1)]
            units = basic if depth == 18 else bottleneck
            x, inputs = _residual_block(n, f"layer{stage}.{block}", x, inputs, units), units[-1][0]
        features.append(x)

    decoded = skip_decoder(n, features, width, DECODER_RATE)
    return _finished(n, scores_with_detail(n, decoded, stem, classes), classes, stride=2)


def tiny(classes: int, width: int, bands: int = CHANNELS) -> schema.NetParameter:
    """A plain encoder to stride 16, under the skip decoder."""
    n = NetSpec()
    window = {"kernel_size": 3, "stride": 2, "pad": 1}
    n.conv1 = L.Convolution(
        image_input(n, bands, 128), num_output=width // 2, bias_term=False, weight_filler=MSRA, **window
    )
    # It starts as |x|, so an edge looks the same whichever side is brighter, which would otherwise take long to learn.
    n.fold1 = L.PReLU(n.conv1, filler={"value": -1}, param={"decay_mult": 0})
    n.bn1 = x = L.BatchNorm(n.fold1, moving_average_fraction=STATISTICS_FRACTION, in_place=True)
    features = []
    for stage, channels in enumerate((width, 3 * width // 2, 2 * width), 2):
        x = unit(n, f"conv{stage}_1", f"bn{stage}_1", x, channels, kernel=3, stride=2)
        x = unit(n, f"conv{stage}_2", f"bn{stage}_2", x, channels, kernel=3)
        features.append(x)
    n.classifier = classifier(skip_decoder(n, features, width), classes, 1)
    return _finished(n, n.classifier, classes, stride=4)


def _finished(n: NetSpec, scores: Top, classes: int, stride: int) -> schema.NetParameter:
    n.upscore = channelwise_upsampling(scores, classes, stride)
    n.score = crop(n.upscore, n.data)
    return n.to_proto()


def _residual_block(n: NetSpec, name: str, x: Top, inputs: int, units: list[tuple[int, int, int]]) -> Top:
    """`units` holds each convolution's channels, kernel and stride."""
    outputs, stride = units[-1][0], max(stride for _, _, stride in units)
    shortcut = x
    if (outputs, stride) != (inputs, 1):
        shortcut = unit(n, f"{name}.downsample.0", f"{name}.downsample.1", x, outputs, 1, stride, relu=False)
    for index, sizes in enumerate(units, 1):
        x = unit(n, f"{name}.conv{index}", f"{name}.bn{index}", x, *sizes, relu=index < len(units))
    n[name] = L.Eltwise(x, shortcut)
    n[f"{name}.relu"] = L.ReLU(n[name], in_place=True)
    return n[f"{name}.relu"]


def _biased_convolution(x: Top, channels: int, kernel: int, **options: Any) -> Top:
    return L.Convolution(x, num_output=channels, kernel_size=kernel, param=[WEIGHTS, BIASES], **options)


def _dense_upsampling(x: Top, channels: int, factor: int) -> Top:
    """Ungrouped, as in the reference. Surgery fills it."""
    return L.Deconvolution(
        x, num_output=channels, kernel_size=2 * factor, stride=factor, bias_term=False, param=[FROZEN]
    )
