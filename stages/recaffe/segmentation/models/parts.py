"""What our nets are made of: the input, a convolution with its normalisation, the decoder and the heads."""

from collections.abc import Callable

from recaffe.layers.spec import NetSpec, Top
from recaffe.layers.spec import layers as L
from recaffe.net.coordinates import crop

INPUT_SCALE = "data_scale"
"""The frozen layer that brings Caffe's input to the range that hub weights were trained on."""

DECODER_RATE, CLASSIFIER_RATE = 4, 10
"""Beside a pretrained encoder, which should change slowly, the fresh layers learn this much faster."""
DETAIL_WIDTH = 16

STATISTICS_FRACTION = 0.97
"""Caffe's own `moving_average_fraction`, 0.999, would take thousands of iterations to forget the start."""

FROZEN = {"lr_mult": 0}
MSRA = {"type": "msra"}

Join = Callable[[NetSpec, str, Top, Top, int], Top]
"""Adds a coarse map to a finer one, under a name. Both have so many channels."""


def image_input(n: NetSpec, bands: int, side: int, scale: bool = False) -> Top:
    n.data = L.Input(shape={"dim": [1, bands, side, side]})
    if scale:
        n[INPUT_SCALE] = L.Scale(n.data, param=[FROZEN])
    return n[INPUT_SCALE] if scale else n.data


def unit(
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
    window = {"kernel_size": kernel, "stride": stride, "pad": (kernel - 1) // 2}
    n[name] = x = L.Convolution(
        x, num_output=channels, bias_term=False, weight_filler=MSRA, param={"lr_mult": rate}, **window
    )
    return normalised(n, norm, x, rate, relu)


def normalised(n: NetSpec, norm: str, x: Top, rate: float, relu: bool = True) -> Top:
    n[norm] = x = L.BatchNorm(x, moving_average_fraction=STATISTICS_FRACTION, in_place=True)
    n[f"{norm}.scale"] = x = L.Scale(x, bias_term=True, param=[{"lr_mult": rate, "decay_mult": 0}] * 2, in_place=True)
    if relu:
        n[f"{norm}.relu"] = x = L.ReLU(x, in_place=True)
    return x


def classifier(x: Top, classes: int, kernel: int, rate: float = 1) -> Top:
    multipliers = [{"lr_mult": rate}, {"lr_mult": rate, "decay_mult": 0}]
    filler = {"type": "gaussian", "std": 0.01}
    return L.Convolution(
        x, num_output=classes, kernel_size=kernel, pad=kernel // 2, weight_filler=filler, param=multipliers
    )


def upsampled_sum(n: NetSpec, name: str, coarse: Top, fine: Top, channels: int) -> Top:
    n[f"{name}.up"] = channelwise_upsampling(coarse, channels, 2)
    n[f"{name}.up_cropped"] = crop(n[f"{name}.up"], fine)
    n[f"{name}.sum"] = L.Eltwise(n[f"{name}.up_cropped"], fine)
    return n[f"{name}.sum"]


def channelwise_upsampling(x: Top, channels: int, factor: int) -> Top:
    """The kernel is odd because padded, strided convolutions centre each coarse pixel on a fine one."""
    window = {"kernel_size": 2 * factor - 1, "stride": factor}
    return L.Deconvolution(x, num_output=channels, group=channels, bias_term=False, param=[FROZEN], **window)


def resized_sum(n: NetSpec, name: str, coarse: Top, fine: Top, channels: int) -> Top:
    """For any two sizes, but not for stock Caffe."""
    n[f"{name}.up"] = L.Resize(coarse, fine)
    n[f"{name}.sum"] = L.Eltwise(n[f"{name}.up"], fine)
    return n[f"{name}.sum"]


def skip_decoder(n: NetSpec, features: list[Top], width: int, rate: float = 1, join: Join = upsampled_sum) -> Top:
    """From the coarsest features down to those at stride 4: upsample, add the next ones, and mix."""
    x = unit(n, "decoder.top", "decoder.top_bn", features[-1], width, kernel=1, rate=rate)
    for level, feature in reversed(list(enumerate(features[:-1]))):
        name = f"decoder{4 << level}"
        lateral = unit(n, f"{name}.lateral", f"{name}.lateral_bn", feature, width, kernel=1, rate=rate)
        x = join(n, name, x, lateral, width)
        x = unit(n, f"{name}.mix", f"{name}.mix_bn", x, width, kernel=3, rate=rate)
    return x


def scores_with_detail(n: NetSpec, decoded: Top, stem: Top, classes: int, join: Join = upsampled_sum) -> Top:
    """At stride 2, where a few channels serve outlines, and lines too thin to show at stride 4."""
    n.classifier = classifier(decoded, classes, 1, CLASSIFIER_RATE)
    context, edges = (
        unit(n, f"detail.{name}", f"detail.{name}_bn", x, DETAIL_WIDTH, kernel=1, relu=False, rate=DECODER_RATE)
        for name, x in (("context", decoded), ("edges", stem))
    )
    n["detail.relu"] = L.ReLU(join(n, "detail", context, edges, DETAIL_WIDTH), in_place=True)
    n.detail_classifier = classifier(n["detail.relu"], classes, 3, CLASSIFIER_RATE)
    return join(n, "scores", n.classifier, n.detail_classifier, classes)
