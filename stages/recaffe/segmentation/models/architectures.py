"""Our nets, in stock Caffe layers. Each takes `data` of any size, and gives `score` of that size."""

from collections.abc import Sequence
from typing import Any

from recaffe.data.inputs import CHANNELS
from recaffe.formats import schema
from recaffe.layers.spec import NetSpec, Top
from recaffe.layers.spec import layers as L
from recaffe.layers.spec import params as P
from recaffe.net.coordinates import crop

INPUT_SCALE = "data_scale"
"""The frozen layer that brings Caffe's input to the range that hub weights were trained on."""

VGG16 = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""The channels and the number of convolutions in each block."""

PAPER_SKIP_SCALES = (1e-2, 1e-4)
HUB_SKIP_SCALES = (1.0, 0.5)
"""Factors on pool4 and pool3. The paper's suit Caffe's VGG-16, whose activations run into the thousands."""

DECODER_RATE, CLASSIFIER_RATE = 4, 10
"""Beside a pretrained encoder, which should change slowly, the fresh layers learn this much faster."""
DETAIL_WIDTH = 16

STATISTICS_FRACTION = 0.97
"""Caffe's own `moving_average_fraction`, 0.999, would take thousands of iterations to forget the start."""

FROZEN = {"lr_mult": 0}
WEIGHTS = {"lr_mult": 1, "decay_mult": 1}
BIASES = {"lr_mult": 2, "decay_mult": 0}
MSRA = {"type": "msra"}


def fcn(
    classes: int, stride: int, skip_scales: Sequence[float] = (), scale_input: bool = False, bands: int = CHANNELS
) -> schema.NetParameter:
    """FCN-32s, 16s or 8s on VGG-16, with the reference's layer names and shapes."""
    n = NetSpec()
    x = _input(n, bands, 500, scale_input)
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
    stem = _unit(n, "conv1", "bn1", _input(n, bands, 256, scale_input), 64, kernel=7, stride=2)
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

    decoded = _decoder(n, features, width, DECODER_RATE)
    n.classifier = _classifier(decoded, classes, 1, CLASSIFIER_RATE)
    n.detail_classifier = _classifier(_detail(n, decoded, stem, DECODER_RATE), classes, 3, CLASSIFIER_RATE)
    return _finished(n, _upsampled_sum(n, "scores", n.classifier, n.detail_classifier, classes), classes, stride=2)


def tiny(classes: int, width: int, bands: int = CHANNELS) -> schema.NetParameter:
    """A plain encoder to stride 16, under the skip decoder."""
    n = NetSpec()
    window = {"kernel_size": 3, "stride": 2, "pad": 1}
    n.conv1 = L.Convolution(_input(n, bands, 128), num_output=width // 2, bias_term=False, weight_filler=MSRA, **window)
    # It starts as |x|, so an edge looks the same whichever side is brighter, which would otherwise take long to learn.
    n.fold1 = L.PReLU(n.conv1, filler={"value": -1}, param={"decay_mult": 0})
    n.bn1 = x = L.BatchNorm(n.fold1, moving_average_fraction=STATISTICS_FRACTION, in_place=True)
    features = []
    for stage, channels in enumerate((width, 3 * width // 2, 2 * width), 2):
        x = _unit(n, f"conv{stage}_1", f"bn{stage}_1", x, channels, kernel=3, stride=2)
        x = _unit(n, f"conv{stage}_2", f"bn{stage}_2", x, channels, kernel=3)
        features.append(x)
    n.classifier = _classifier(_decoder(n, features, width), classes, 1)
    return _finished(n, n.classifier, classes, stride=4)


def _decoder(n: NetSpec, features: list[Top], width: int, rate: float = 1) -> Top:
    """From the coarsest features down to those at stride 4: upsample, add the next ones, and mix."""
    x = _unit(n, "decoder.top", "decoder.top_bn", features[-1], width, kernel=1, rate=rate)
    for level, feature in reversed(list(enumerate(features[:-1]))):
        name = f"decoder{4 << level}"
        lateral = _unit(n, f"{name}.lateral", f"{name}.lateral_bn", feature, width, kernel=1, rate=rate)
        x = _upsampled_sum(n, name, x, lateral, width)
        x = _unit(n, f"{name}.mix", f"{name}.mix_bn", x, width, kernel=3, rate=rate)
    return x


def _detail(n: NetSpec, decoded: Top, stem: Top, rate: float) -> Top:
    """A few channels at stride 2, for outlines and for lines too thin to show at stride 4."""
    context = _unit(n, "detail.context", "detail.context_bn", decoded, DETAIL_WIDTH, kernel=1, relu=False, rate=rate)
    edges = _unit(n, "detail.edges", "detail.edges_bn", stem, DETAIL_WIDTH, kernel=1, relu=False, rate=rate)
    n["detail.relu"] = L.ReLU(_upsampled_sum(n, "detail", context, edges, DETAIL_WIDTH), in_place=True)
    return n["detail.relu"]


def _classifier(x: Top, classes: int, kernel: int, rate: float = 1) -> Top:
    multipliers = [{"lr_mult": rate}, {"lr_mult": rate, "decay_mult": 0}]
    filler = {"type": "gaussian", "std": 0.01}
    return L.Convolution(
        x, num_output=classes, kernel_size=kernel, pad=kernel // 2, weight_filler=filler, param=multipliers
    )


def _upsampled_sum(n: NetSpec, name: str, coarse: Top, fine: Top, channels: int) -> Top:
    n[f"{name}.up"] = _channelwise_upsampling(coarse, channels, 2)
    n[f"{name}.up_cropped"] = crop(n[f"{name}.up"], fine)
    n[f"{name}.sum"] = L.Eltwise(n[f"{name}.up_cropped"], fine)
    return n[f"{name}.sum"]


def _finished(n: NetSpec, scores: Top, classes: int, stride: int) -> schema.NetParameter:
    n.upscore = _channelwise_upsampling(scores, classes, stride)
    n.score = crop(n.upscore, n.data)
    return n.to_proto()


def _input(n: NetSpec, bands: int, side: int, scale: bool = False) -> Top:
    n.data = L.Input(shape={"dim": [1, bands, side, side]})
    if scale:
        n[INPUT_SCALE] = L.Scale(n.data, param=[FROZEN])
    return n[INPUT_SCALE] if scale else n.data


def _residual_block(n: NetSpec, name: str, x: Top, inputs: int, units: list[tuple[int, int, int]]) -> Top:
    """`units` holds each convolution's channels, kernel and stride."""
    outputs, stride = units[-1][0], max(stride for _, _, stride in units)
    shortcut = x
    if (outputs, stride) != (inputs, 1):
        shortcut = _unit(n, f"{name}.downsample.0", f"{name}.downsample.1", x, outputs, 1, stride, relu=False)
    for index, unit in enumerate(units, 1):
        x = _unit(n, f"{name}.conv{index}", f"{name}.bn{index}", x, *unit, relu=index < len(units))
    n[name] = L.Eltwise(x, shortcut)
    n[f"{name}.relu"] = L.ReLU(n[name], in_place=True)
    return n[f"{name}.relu"]


def _unit(
    n: NetSpec,
    name: str,
    norm: str,
    x: Top,
    channels: int,
    kernel: int,
    stride: int = 1,
    relu: bool = True,
    rate: float = 1,
) -> Top:
    """Convolution, batch normalisation and ReLU, which learn at `rate` times the solver's."""
    window = {"kernel_size": kernel, "stride": stride, "pad": kernel // 2}
    n[name] = x = L.Convolution(
        x, num_output=channels, bias_term=False, weight_filler=MSRA, param={"lr_mult": rate}, **window
    )
    n[norm] = x = L.BatchNorm(x, moving_average_fraction=STATISTICS_FRACTION, in_place=True)
    n[f"{norm}.scale"] = x = L.Scale(x, bias_term=True, param=[{"lr_mult": rate, "decay_mult": 0}] * 2, in_place=True)
    if relu:
        n[f"{norm}.relu"] = x = L.ReLU(x, in_place=True)
    return x


def _biased_convolution(x: Top, channels: int, kernel: int, **options: Any) -> Top:
    return L.Convolution(x, num_output=channels, kernel_size=kernel, param=[WEIGHTS, BIASES], **options)


def _dense_upsampling(x: Top, channels: int, factor: int) -> Top:
    """Ungrouped, as in the reference. Surgery fills it."""
    return L.Deconvolution(
        x, num_output=channels, kernel_size=2 * factor, stride=factor, bias_term=False, param=[FROZEN]
    )


def _channelwise_upsampling(x: Top, channels: int, factor: int) -> Top:
    """The kernel is odd because padded, strided convolutions centre each coarse pixel on a fine one."""
    window = {"kernel_size": 2 * factor - 1, "stride": factor}
    return L.Deconvolution(x, num_output=channels, group=channels, bias_term=False, param=[FROZEN], **window)
