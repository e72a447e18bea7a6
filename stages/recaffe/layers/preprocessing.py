"""From pixels to a net's input, as its description says."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.data.inputs import InputDescription


class Preprocessing:
    def __init__(self, description: InputDescription, device: torch.device) -> None:
        self.description = description
        self._mean = torch.tensor(description.mean, dtype=torch.float32, device=device).view(-1, 1, 1)

    def channels(self, bands: Tensor) -> Tensor:
        """From a file's bands, N×bands×H×W in its order and units, as `read_channels` does it. NaN becomes 0."""
        if not (described := self.description.bands):
            return bands
        channels = described.channels(bands.permute(0, 2, 3, 1), self._mean.new_tensor).permute(0, 3, 1, 2)
        return channels.masked_fill(channels.isnan(), 0)

    def centred(self, pixels: Tensor) -> Tensor:
        """Both are N×C×H×W, in the same memory layout."""
        return pixels - self._mean

    def shrunk(self, pixels: Tensor) -> Tensor:
        """At the scale at which the net works. The last squares may have fewer pixels."""
        factor = self.description.downscale
        return pixels if factor == 1 else F.avg_pool2d(pixels, factor, ceil_mode=True, count_include_pad=False)

    def enlarged(self, scores: Tensor) -> Tensor:
        """At the image's scale again, and by up to a square too large."""
        factor = self.description.downscale
        return scores if factor == 1 else F.interpolate(scores, scale_factor=factor, mode="bilinear")

    def through(self, net: Callable[[Tensor], Tensor], centred: Tensor) -> Tensor:
        """The net's scores at its input's own size."""
        if self.description.size_multiple == 1:
            return net(centred)
        height, width = centred.shape[2:]
        below, right = (self.description.padded(side) - side for side in (height, width))
        return net(F.pad(centred, (0, right, 0, below)))[:, :, :height, :width]
