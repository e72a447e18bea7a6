"""Our own layers for nets of any size. Stock Caffe cannot load a net that has them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError
from recaffe.layers.layer import Layer, Shape, map_shape
from recaffe.layers.registry import register


@register("Resize", bottoms=2, tops=1)
class Resize(Layer):
    """Interpolates the first bottom bilinearly to the second's height and width. Both cover the same area."""

    is_ours, value_bottoms = True, slice(1)

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [map_shape(bottoms[0])[:2] + map_shape(bottoms[1])[2:]]

    def forward(self, x: Tensor, reference: Tensor) -> Tensor:
        return resized(x, reference.shape[2:])


@register("Pad", bottoms=1, tops=1)
class Pad(Layer):
    """Adds zeros: `before` above and on the left, and `after` below and on the right."""

    is_ours = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(*map_shape(bottoms[0])[:2], *(side + self.param.before + self.param.after for side in bottoms[0][2:]))]

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, (self.param.before, self.param.after) * 2)


@register("BinPooling", bottoms=1, tops=1)
class BinPooling(Layer):
    """The means of `rows`×`columns` even bins. A pixel that lies across two counts in both."""

    is_ours = True

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        if not self.param.rows * self.param.columns:
            raise NetError("needs rows and columns.")
        return [(*map_shape(bottoms[0])[:2], self.param.rows, self.param.columns)]

    def forward(self, x: Tensor) -> Tensor:
        def shares(bins: int, length: int) -> Tensor:
            """As products, since ONNX has no pooling whose kernel follows the size."""
            starts, pixels = (
                torch.arange(bins, device=x.device)[:, None] * length,
                torch.arange(length, device=x.device) * bins,
            )
            inside = ((pixels + bins > starts) & (pixels < starts + length)).to(x.dtype)
            return inside / inside.sum(1, keepdim=True)

        return shares(self.param.rows, x.shape[2]) @ x @ shares(self.param.columns, x.shape[3]).T


def resized(x: Tensor, size: Sequence[int], aligned: bool = False) -> Tensor:
    """Bilinearly. If `aligned`, the corner pixels' centres stay in place, and otherwise their outer edges."""
    if not (x.is_cuda and x.requires_grad):
        return F.interpolate(x, tuple(size), mode="bilinear", align_corners=aligned)
    # On a GPU, torch's gradient adds in whatever order its threads come. That of two products is repeatable.
    down, across = (
        F.interpolate(torch.eye(old, device=x.device)[None], new, mode="linear", align_corners=aligned)[0].T.to(x.dtype)
        for old, new in zip(x.shape[2:], size, strict=True)
    )
    rows = down @ x.permute(0, 2, 3, 1).flatten(2)
    return (across @ rows.unflatten(2, (-1, x.shape[1]))).permute(0, 3, 1, 2)
