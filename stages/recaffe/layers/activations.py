"""Layers that change each value, or each vector of scores, on its own."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.layers.layer import BlobSpec, Pointwise, Shape, axis_of
from recaffe.layers.registry import register


@register("ReLU", bottoms=1, tops=1)
class ReLU(Pointwise):
    """x where it is positive, otherwise `negative_slope`·x."""

    def forward(self, x: Tensor) -> Tensor:
        slope = self.param.negative_slope
        return F.leaky_relu(x, slope) if slope else torch.relu(x)


@register("PReLU", bottoms=1, tops=1)
class PReLU(Pointwise):
    """ReLU with a learned negative slope for each channel, or one for all."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        channels = bottoms[0][axis_of(bottoms[0], 1)]
        filler = self.param.filler if self.param.HasField("filler") else schema.FillerParameter(value=0.25)
        self.slopes = () if self.param.channel_shared else (channels,)
        return [BlobSpec(self.slopes, filler)]

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if self.slopes and bottoms[0][1:2] != self.slopes:
            raise NetError(f"was built for {self.slopes[0]} channels, but its bottom is {shape_text(bottoms[0])}.")
        return [bottoms[0]]

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.blobs[0].reshape(-1).to(x.dtype))


@register("ELU", bottoms=1, tops=1)
class ELU(Pointwise):
    """x where it is positive, otherwise `alpha`·(eˣ − 1)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self.param.alpha)


@register("Sigmoid", bottoms=1, tops=1)
class Sigmoid(Pointwise):
    """1/(1 + e⁻ˣ)."""

    is_decision = True

    def forward(self, x: Tensor) -> Tensor:
        return torch.sigmoid(x)


@register("Swish", bottoms=1, tops=1)
class Swish(Pointwise):
    """x·σ(`beta`·x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x) if self.param.beta == 1 else x * torch.sigmoid(self.param.beta * x)


@register("TanH", bottoms=1, tops=1)
class TanH(Pointwise):
    """The hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(x)


@register("AbsVal", bottoms=1, tops=1)
class AbsVal(Pointwise):
    """|x|."""

    works_in_place = False

    def forward(self, x: Tensor) -> Tensor:
        return x.abs()


@register("BNLL", bottoms=1, tops=1)
class BNLL(Pointwise):
    """ln(1 + eˣ)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x)


@register("Clip", bottoms=1, tops=1)
class Clip(Pointwise):
    """x, held between `min` and `max`. Unlike torch's clamp, it passes the gradient at the limits too."""

    def setup(self, *bottoms: Shape) -> None:
        if not (self.param.HasField("min") and self.param.HasField("max") and self.param.min <= self.param.max):
            raise NetError("needs a clip_param with a min, and a max that is no smaller.")

    def forward(self, x: Tensor) -> Tensor:
        held = x.clamp(self.param.min, self.param.max)
        return torch.where(held == x, x, held) if x.requires_grad else held


@register("Threshold", bottoms=1, tops=1)
class Threshold(Pointwise):
    """1 where x exceeds the threshold, otherwise 0. Passes no gradient."""

    def forward(self, x: Tensor) -> Tensor:
        return (x > self.param.threshold).to(x.dtype)


@register("Power", bottoms=1, tops=1)
class Power(Pointwise):
    """(`shift` + `scale`·x) to the `power`."""

    def forward(self, x: Tensor) -> Tensor:
        z = _scaled_and_shifted(x, self.param)
        return z if self.param.power == 1 else z**self.param.power


@register("Exp", bottoms=1, tops=1)
class Exp(Pointwise):
    """`base` to the power (`shift` + `scale`·x). A base of −1 means e."""

    def setup(self, *bottoms: Shape) -> None:
        self.log_base = _log_base(self.param)

    def forward(self, x: Tensor) -> Tensor:
        return torch.exp(_scaled_and_shifted(x, self.param) * self.log_base)


@register("Log", bottoms=1, tops=1)
class Log(Pointwise):
    """The logarithm of (`shift` + `scale`·x) to `base`. A base of −1 means e."""

    def setup(self, *bottoms: Shape) -> None:
        self.log_base = _log_base(self.param)
        if not self.log_base:
            raise NetError("has base 1, to which there is no logarithm. Choose another base.")

    def forward(self, x: Tensor) -> Tensor:
        return torch.log(_scaled_and_shifted(x, self.param)) / self.log_base


@register("Softmax", bottoms=1, tops=1)
class Softmax(Pointwise):
    """eˣ over its sum along `axis`."""

    is_decision = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        axis_of(bottoms[0], self.param.axis)
        return [bottoms[0]]

    def forward(self, x: Tensor) -> Tensor:
        return torch.softmax(x, self.param.axis)


@register("Dropout", bottoms=1, tops=1)
class Dropout(Pointwise):
    """In training, zeroes each value with probability `dropout_ratio` and scales up the rest. In testing, x."""

    def setup(self, *bottoms: Shape) -> None:
        if self.training and not 0 <= self.param.dropout_ratio < 1:
            raise NetError(f"has dropout_ratio {self.param.dropout_ratio:g}. Make it at least 0 and less than 1.")

    @property
    def is_random(self) -> bool:
        return self.training and self.param.dropout_ratio > 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_random:
            return x
        kept = 1 - self.param.dropout_ratio
        # Not `empty_like`: which values are dropped must not depend on the memory layout.
        mask = x.new_empty(x.shape).bernoulli_(kept, generator=self.draws())
        return x * mask.div_(kept)


def _scaled_and_shifted(x: Tensor, param: schema.PowerParameter | schema.ExpParameter | schema.LogParameter) -> Tensor:
    scaled = x if param.scale == 1 else x * param.scale
    return scaled + param.shift if param.shift else scaled


def _log_base(param: schema.ExpParameter | schema.LogParameter) -> float:
    if param.base == -1:
        return 1
    if not param.base > 0:
        raise NetError(f"has base {param.base:g}. Make it positive, or −1 for e.")
    return math.log(param.base)
