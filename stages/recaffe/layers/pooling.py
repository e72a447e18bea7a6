"""Layers that reduce each window of a map to one value."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from recaffe.errors import NetError, shape_text
from recaffe.formats import schema
from recaffe.layers.geometry import Geometry, Window
from recaffe.layers.layer import Layer, Shape, Tops, fitting, map_shape
from recaffe.layers.registry import register

MAX, AVE, STOCHASTIC = (schema.PoolingParameter.PoolMethod.Value(name) for name in ("MAX", "AVE", "STOCHASTIC"))


class _Pools(Layer):
    @property
    def is_random(self) -> bool:
        return self.training and self.param.pool == STOCHASTIC


@register("Pooling", bottoms=1, tops=range(1, 3))
class Pooling(_Pools):
    """The maximum, the mean or a draw from each window. MAX may have a second top: each maximum's row·width + column.

    Sizes round up. Unlike torch, Caffe allows a pad past half the kernel, and without a pad it keeps a last window
    that starts beyond the map. Such a window gives 0 here.
    """

    @cached_property
    def window(self) -> Window | None:
        """None for global pooling."""
        return None if self.param.global_pooling else Window.of(self.param)

    @property
    def selects(self) -> bool:
        return len(self.spec.top) > 1

    @property
    def rounds_up(self) -> bool:
        return self.param.round_mode == schema.PoolingParameter.CEIL

    def setup(self, *bottoms: Shape) -> None:
        param, window = self.param, self.window
        if len(self.spec.top) > 1 and param.pool != MAX:
            raise NetError("has a second top, which only MAX pooling fills. Remove it.")
        if window is None:
            sized = param.kernel_size or param.kernel_h or param.kernel_w or param.pad or param.pad_h or param.pad_w
            if sized or max(param.stride, param.stride_h, param.stride_w) > 1:
                raise NetError("has global_pooling, and also a kernel, pad or stride. Keep one or the other.")
        elif any(pad >= kernel for pad, kernel in zip(window.pad, window.kernel, strict=True)):
            raise NetError(f"has pad {shape_text(window.pad)} for a {shape_text(window.kernel)} kernel. Pad by less.")
        elif param.pool == STOCHASTIC and any(window.pad):
            raise NetError("has a pad, which STOCHASTIC pooling does not take. Remove it.")

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        bottom = map_shape(bottoms[0])
        if self.window is None:
            return [(*bottom[:2], 1, 1)] * 2
        sizes = fitting(pooled_size(bottom[2:], self.window, self.rounds_up), self.window.kernel, bottom)
        return [(*bottom[:2], *sizes)] * 2

    def geometry(self) -> tuple[Geometry, ...] | None:
        return self.window.geometry() if self.window else None

    def forward(self, x: Tensor) -> Tops:
        if self.window is None and self.param.pool == AVE:
            return x.mean((2, 3), keepdim=True)
        if self.window is None and self.param.pool == MAX:
            largest, places = x.flatten(2).max(2)
            return (largest[..., None, None], places[..., None, None].float())[: len(self.spec.top)]
        window = self.window or Window(x.shape[2:], (1, 1), (0, 0), (1, 1))
        y = _pool(self, x, window, self.rounds_up)
        return y if len(self.spec.top) == 1 else (y, _places_of_maxima(x, window, self.rounds_up))


@register("SPP", bottoms=1, tops=1)
class SPP(_Pools):
    """Pools into 1, 2×2, 4×4, … bins and joins the results. The bins are padded windows, not torch's adaptive ones."""

    def setup(self, *bottoms: Shape) -> None:
        if not 1 <= self.param.pyramid_height <= 16:
            raise NetError("needs a pyramid_height from 1 to 16.")

    def windows(self, size: Shape) -> list[Window]:
        windows = []
        for level in range(self.param.pyramid_height):
            bins = 2**level
            kernel = tuple(-(-length // bins) for length in size)
            pad = tuple((k * bins - length + 1) // 2 for k, length in zip(kernel, size, strict=True))
            if pad[0] >= kernel[0] or pad[1] >= kernel[1]:
                raise NetError(f"cannot cut a {shape_text(size)} map into {bins}x{bins} bins. Lower pyramid_height.")
            windows.append(Window(kernel, kernel, pad, (1, 1)))
        return windows

    def shapes(self, *bottoms: Shape) -> list[Shape]:
        count, channels, *size = map_shape(bottoms[0])
        bins = sum(math.prod(pooled_size(tuple(size), window)) for window in self.windows(tuple(size)))
        return [(count, channels, 1, 1) if self.param.pyramid_height == 1 else (count, channels * bins)]

    def forward(self, x: Tensor) -> Tensor:
        levels = [_pool(self, x, window, rounds_up=True) for window in self.windows(x.shape[2:])]
        return levels[0] if len(levels) == 1 else torch.cat([level.flatten(1) for level in levels], 1)


def pooled_size(size: Shape, window: Window, rounds_up: bool = True) -> Shape:
    """The height and width that Caffe gives a pooled map."""
    counts = []
    for length, kernel, stride, pad in zip(size, window.kernel, window.stride, window.pad, strict=True):
        count = (length + 2 * pad - kernel + (stride - 1 if rounds_up else 0)) // stride + 1
        starts_on_map = (length + pad - 1) // stride + 1
        counts.append(torch.sym_min(count, starts_on_map) if any(window.pad) else count)
    return tuple(counts)  # type: ignore[arg-type]


def _pool(layer: _Pools, x: Tensor, window: Window, rounds_up: bool) -> Tensor:
    method = layer.param.pool
    if method == STOCHASTIC:
        return _stochastic(x, window, rounds_up, layer.draws() if layer.is_random else None)
    pool, padding = (F.max_pool2d, -math.inf) if method == MAX else (F.avg_pool2d, 0.0)
    if _torch_agrees(window):
        return pool(x, window.kernel, window.stride, window.pad, ceil_mode=rounds_up)
    # Rounding up adds only empty windows to a 1×1 kernel, and ONNX Runtime would not leave them out as torch does.
    overhangs = rounds_up and window.kernel != (1, 1)
    y = pool(_padded(x, window, padding), window.kernel, window.stride, ceil_mode=overhangs)
    return _resized(y, pooled_size(x.shape[2:], window, rounds_up))


def _torch_agrees(window: Window) -> bool:
    axes = zip(window.kernel, window.stride, window.pad, strict=True)
    return all(2 * pad <= kernel and stride <= kernel for kernel, stride, pad in axes)


def _padded(x: Tensor, window: Window, value: float) -> Tensor:
    rows, columns = window.pad
    return F.pad(x, (columns, columns, rows, rows), value=value) if rows or columns else x


def _resized(x: Tensor, size: Shape, value: float = 0) -> Tensor:
    """Cut or extended at the bottom and on the right."""
    return F.pad(x, (0, size[1] - x.shape[3], 0, size[0] - x.shape[2]), value=value)


def _places_of_maxima(x: Tensor, window: Window, rounds_up: bool) -> Tensor:
    padded = _padded(x.detach(), window, -math.inf)
    _, places = F.max_pool2d(padded, window.kernel, window.stride, ceil_mode=rounds_up, return_indices=True)
    if any(window.pad):
        rows = places // padded.shape[3]
        places = (rows - window.pad[0]) * x.shape[3] + places - rows * padded.shape[3] - window.pad[1]
    return _resized(places.float(), pooled_size(x.shape[2:], window, rounds_up), -1)


def _stochastic(x: Tensor, window: Window, rounds_up: bool, draws: torch.Generator | None) -> Tensor:
    """One value of each window, drawn in proportion to the values; without `draws`, the expected one."""
    counts = pooled_size(x.shape[2:], window, rounds_up)
    reach = tuple((n - 1) * s + k for n, s, k in zip(counts, window.stride, window.kernel, strict=True))
    rows = _resized(_padded(x, window, 0), reach).unfold(2, window.kernel[0], window.stride[0])
    values = rows.unfold(3, window.kernel[1], window.stride[1]).flatten(4)
    if draws is None:
        total = values.sum(4)
        return torch.where(total > 0, values.square().sum(4) / torch.where(total > 0, total, 1), 0)
    running = values.detach().float().cumsum(4)
    reached = running[..., -1:] * torch.rand(running[..., -1:].shape, generator=draws, device=x.device)
    return values.gather(4, (running >= reached).byte().argmax(4, keepdim=True)).squeeze(4)
