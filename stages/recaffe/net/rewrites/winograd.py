"""Winograd's F(4, 3): a 3×3 convolution at stride 1 with a quarter of the products.

Each 6×6 tile d of the input gives 4×4 outputs A·[Σ (G·g·Gᵀ) ⊙ (B·d·Bᵀ)]·Aᵀ, where g is a kernel and the sum runs over
the input channels. That sum is 36 matrix products. It is for float32: the transforms would magnify bfloat16's rounding.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recaffe.layers.geometry import Window
from recaffe.layers.layer import Shape
from recaffe.net.rewrites.products import product
from recaffe.net.rewrites.unfolding import Unfolding

TILE = 4
SPAN = TILE + 2
STRIP = 128
"""Tiles: enough to be worth a pass over the transformed weights. More would fragment the heap as sizes change."""
POINTS = [0, 0.625, -0.625, 1.5, -1.5]
"""With infinity, where Toom-Cook evaluates its polynomials. These round less than the customary 0, ±1 and ±2."""


def _powers(count: int) -> Tensor:
    return torch.tensor(np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]]))


A = _powers(TILE).T.float().contiguous()
B = _powers(SPAN).inverse().T.float().contiguous()
GG = torch.kron(_powers(3), _powers(3)).float()
"""G on both axes of a flattened kernel."""


def winograd_weights(weight: Tensor) -> Tensor:
    """36 × outputs × inputs."""
    return product(GG, weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])


def winograd_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, size: Shape, transformed: Tensor | None = None
) -> Tensor:
    """`transformed` is `winograd_weights(weight)`, if that is at hand."""
    if (groups := x.shape[1] // weight.shape[1]) > 1:
        parts = zip(
            x.chunk(groups, 1),
            weight.chunk(groups),
            [None] * groups if bias is None else bias.chunk(groups),
            [None] * groups if transformed is None else transformed.chunk(groups, 1),
            strict=True,
        )
        return torch.cat([winograd_convolution(*part[:3], window, size, part[3]) for part in parts], 1)
    counts = tuple(-(-side // TILE) for side in size)
    inputs = Unfolding(x.shape, Window((SPAN, SPAN), (TILE, TILE), window.pad, (1, 1)), counts)
    outputs = Unfolding((len(x), len(weight), *size), Window((TILE, TILE), (TILE, TILE), (0, 0), (1, 1)), counts)
    return _Winograd.apply(x, weight, bias, transformed, inputs, outputs)


class _Winograd(torch.autograd.Function):
    """Works strip by strip, within the cache. The gradient transforms x and the weights again, since keeping them
    would double a training step's memory.
    """

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        transformed: Tensor | None,
        inputs: Unfolding,
        outputs: Unfolding,
    ) -> Tensor:
        context.save_for_backward(x, weight)
        context.tilings = inputs, outputs
        transformed = winograd_weights(weight) if transformed is None else transformed
        count, height, width, channels = outputs.padded_shape
        y = torch.empty(count, channels, height, width, memory_format=torch.channels_last)
        sources, targets = inputs.windows(inputs.padded(x)), outputs.windows(y.permute(0, 2, 3, 1))
        for strip in _strips(sources.shape):
            products = product(_from_tiles(B, sources[strip]), transformed.mT)
            torch.add(_to_tiles(A, products, targets[strip].shape), 0 if bias is None else bias, out=targets[strip])
        wanted = outputs.unpadded(y.permute(0, 2, 3, 1))
        return y if wanted.shape == y.shape else wanted.clone(memory_format=torch.channels_last)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (inputs, outputs) = context.saved_tensors, context.tilings
        for_x, for_weight, for_bias = context.needs_input_grad[:3]
        given, sources = outputs.windows(outputs.padded(gradients[0])), inputs.windows(inputs.padded(x))
        transformed, of_x = winograd_weights(weight), x.new_zeros(inputs.padded_shape)
        of_transformed = of_weight = None
        for strip in _strips(sources.shape):
            of_products = _from_tiles(A.T, given[strip])
            if for_weight:
                of_transformed = product(of_products.mT, _from_tiles(B, sources[strip]), onto=of_transformed)
            if for_x:
                targets = inputs.windows(of_x)[strip]
                inputs.add(targets, _to_tiles(B.T, product(of_products, transformed), targets.shape))
        if of_transformed is not None:
            of_weight = product(GG.T, of_transformed.flatten(1)).view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)
        return inputs.unpadded(of_x), of_weight, gradients[0].sum((0, 2, 3)) if for_bias else None, None, None, None


def _strips(shape: Shape) -> Iterator[tuple[slice, slice]]:
    """Whole images, or rows of one."""
    count, rows, columns = shape[:3]
    images_at_once = max(STRIP // (rows * columns), 1)
    rows_at_once = -(-rows // max(rows * columns // STRIP, 1))
    for image in range(0, count, images_at_once):
        for row in range(0, rows, rows_at_once):
            yield slice(image, image + images_at_once), slice(row, row + rows_at_once)


def _from_tiles(matrix: Tensor, tiles: Tensor) -> Tensor:
    """M·t·Mᵀ of a view of tiles, as 36 × tiles × channels."""
    return _on_both_axes(matrix, tiles.permute(3, 4, 0, 1, 2, 5)).view(SPAN**2, -1, tiles.shape[-1])


def _to_tiles(matrix: Tensor, planes: Tensor, shape: Shape) -> Tensor:
    """M·t·Mᵀ of 36 × tiles × channels, as a view of tiles of this shape."""
    return _on_both_axes(matrix, planes).view(*shape[3:5], *shape[:3], shape[5]).permute(2, 3, 4, 0, 1, 5)


def _on_both_axes(matrix: Tensor, planes: Tensor) -> Tensor:
    made, taken = matrix.shape
    return torch.bmm(matrix.expand(made, -1, -1), (matrix @ planes.reshape(taken, -1)).view(made, taken, -1))
