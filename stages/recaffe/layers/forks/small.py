"""Layers of a few lines each, mostly from nets for phones."""

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.layers.activations import Dropout
from recaffe.layers.convolution import Convolution
from recaffe.layers.layer import BlobSpec, Layer, Pointwise, Shape, axis_of
from recaffe.layers.registry import at_least, register


@register("ConvolutionDepthwise", bottoms=at_least(1), tops=at_least(1), options="convolution_param")
class ConvolutionDepthwise(Convolution):
    """One filter for each channel, whatever `num_output` and `group` say."""

    makes_channels = False

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        self.param.num_output = self.param.group = bottoms[0][axis_of(bottoms[0], self.param.axis)]
        return super().setup(*bottoms)


@register("Axpy", bottoms=3, tops=1)
class Axpy(Layer):
    """a·x + y, with one a for each sample and channel."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        a, x, y = bottoms
        if x != y or a[:2] != x[:2] or max(a[2:], default=1) > 1:
            found = ", ".join(map(shape_text, bottoms))
            raise NetError(f"has bottoms of {found}. Give a factor for each channel, and then two equal maps.")
        return [x]

    def forward(self, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.addcmul(y, a.reshape(*x.shape[:2], *[1] * (x.ndim - 2)), x)


@register("ShuffleChannel", bottoms=1, tops=1)
class ShuffleChannel(Pointwise):
    """Deals the channels of `group` equal runs out in turn."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if not self.param.group or bottoms[0][axis_of(bottoms[0], 1)] % self.param.group:
            raise NetError(f"has group {self.param.group} for {bottoms[0][1]} channels. Make it a divisor of those.")
        return [bottoms[0]]

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.param.group, -1)).transpose(1, 2).flatten(1, 2)


@register("ReLU6", bottoms=1, tops=1)
class ReLU6(Pointwise):
    """The leaky ReLU, capped at 6. From there on it passes no gradient."""

    def forward(self, x: Tensor) -> Tensor:
        slope = self.param.negative_slope
        return torch.where(x < 6, F.leaky_relu(x, slope), 6) if slope else F.relu6(x)


@register("Mish", bottoms=1, tops=1)
class Mish(Pointwise):
    """x·tanh(ln(1 + eˣ))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


@register("CropCenter", bottoms=1, tops=1)
class CropCenter(Layer):
    """Cuts `crop_size` from both ends of each axis."""

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        cuts = list(self.param.crop_size)
        shape = tuple(size - 2 * cut for size, cut in zip(bottoms[0], cuts, strict=False))
        if len(cuts) != len(bottoms[0]) or min(shape, default=0) < 1:
            raise NetError(f"cuts {cuts} from each end of {shape_text(bottoms[0])}. Give each axis one that fits.")
        return [shape]

    def forward(self, x: Tensor) -> Tensor:
        return x[tuple(slice(cut, -cut or None) for cut in self.param.crop_size)]


@register("Permute", bottoms=1, tops=1)
class Permute(Layer):
    """The top's axis i is the bottom's axis `order[i]`. Those that are not listed follow in their own order."""

    works_in_place = False

    def _order(self, rank: int) -> list[int]:
        order = [*self.param.order, *(axis for axis in range(rank) if axis not in self.param.order)]
        if len(order) != rank:
            raise NetError(f"has the order {list(self.param.order)} for {rank} axes. Name each at most once, from 0.")
        return order

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [tuple(bottoms[0][axis] for axis in self._order(len(bottoms[0])))]

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self._order(x.ndim))


@register("Normalize", bottoms=1, tops=1)
class Normalize(Pointwise):
    """s·x/√(Σx² + eps), summed over the channels, and with `across_spatial` over the whole map."""

    def setup(self, *bottoms: Shape) -> list[BlobSpec]:
        param, channels = self.param, bottoms[0][axis_of(bottoms[0], 1)]
        filler = param.scale_filler if param.HasField("scale_filler") else schema.FillerParameter(value=1)
        return [BlobSpec(() if param.channel_shared else (channels,), filler)]

    def forward(self, x: Tensor) -> Tensor:
        axes = list(range(1, x.ndim)) if self.param.across_spatial else [1]
        lengths = (x.float().square().sum(axes, keepdim=True) + self.param.eps).sqrt()
        return x / lengths * self.blobs[0].reshape(-1, *[1] * (x.ndim - 2))


@register("ForkDropout", bottoms=1, tops=1, options="dropout_param")
class ForkDropout(Dropout):
    """Dropout that goes on in TEST, or drops whole channels, or scales in TEST and not in TRAIN."""

    def setup(self, *bottoms: Shape) -> None:
        if not 0 <= self.param.dropout_ratio < 1:
            raise NetError(f"has dropout_ratio {self.param.dropout_ratio:g}. Make it at least 0 and less than 1.")

    @property
    def is_random(self) -> bool:
        return self.training or self.param.sample_weights_test

    def forward(self, x: Tensor) -> Tensor:
        param, kept = self.param, 1 - self.param.dropout_ratio
        if not self.is_random:
            return x if param.scale_train else x * kept
        shape = (*x.shape[:2], *[1] * (x.ndim - 2)) if param.spatial else x.shape
        mask = x.new_empty(shape).bernoulli_(kept, generator=self.draws())
        return x * (mask.div_(kept) if param.scale_train else mask)
