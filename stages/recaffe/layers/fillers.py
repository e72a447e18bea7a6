"""Starting values for blobs."""

import math

import torch
from torch import Tensor

from recaffe.errors import NetError, shape_text, suggestion
from recaffe.formats import schema
from recaffe.layers.layer import Shape

FILLERS = ("constant", "uniform", "gaussian", "xavier", "msra", "positive_unitball", "bilinear")


def fill(shape: Shape, filler: schema.FillerParameter | None, generator: torch.Generator) -> Tensor:
    """A new tensor on the generator's device."""
    filler = filler or schema.FillerParameter()
    _check(shape, filler)
    values = torch.empty(shape, device=generator.device)
    rows = shape[0] if shape else 1
    match filler.type:
        case "constant":
            values.fill_(filler.value)
        case "uniform":
            values.uniform_(filler.min, filler.max, generator=generator)
        case "gaussian":
            values.normal_(filler.mean, filler.std, generator=generator)
            if filler.sparse >= 0:
                values *= torch.empty_like(values).uniform_(0, rows, generator=generator) < filler.sparse
        case "xavier":
            bound = math.sqrt(3 / _fan(shape, filler))
            values.uniform_(-bound, bound, generator=generator)
        case "msra":
            values.normal_(0, math.sqrt(2 / _fan(shape, filler)), generator=generator)
        case "positive_unitball":
            by_row = values.uniform_(generator=generator).view(rows, -1)
            by_row /= by_row.sum(1, keepdim=True)
        case "bilinear":
            values.copy_(bilinear_kernel(shape[-1]))
    return values


def bilinear_kernel(size: int) -> Tensor:
    """The centred size×size kernel of bilinear upsampling, in float64."""
    tent = 1 - (torch.arange(size, dtype=torch.float64) - (size - 1) / 2).abs() / math.ceil(size / 2)
    return torch.outer(tent, tent)


def _fan(shape: Shape, filler: schema.FillerParameter) -> float:
    """Caffe counts on the stored layout, even where that is (inputs, outputs, …)."""
    first, second, *rest = (*shape, 1, 1)
    fan_in, fan_out = second * math.prod(rest), first * math.prod(rest)
    return {filler.FAN_IN: fan_in, filler.FAN_OUT: fan_out}.get(filler.variance_norm, (fan_in + fan_out) / 2) or 1


def _check(shape: Shape, filler: schema.FillerParameter) -> None:
    if filler.type not in FILLERS:
        raise NetError(f'has the unknown filler "{filler.type}". {suggestion(filler.type.lower(), FILLERS)}')
    if filler.sparse != -1 and filler.type != "gaussian":
        raise NetError(f"has a sparse {filler.type} filler. Remove sparse, which only gaussian takes.")
    if filler.type == "uniform" and not -math.inf < filler.min <= filler.max < math.inf:
        raise NetError(f"has a uniform filler from {filler.min:g} to {filler.max:g}. Give a finite min below the max.")
    if filler.type == "gaussian" and not filler.std >= 0:
        raise NetError(f"has a gaussian filler with std {filler.std:g}. Make it positive.")
    if filler.type == "bilinear" and (len(shape) != 4 or shape[2] != shape[3]):
        raise NetError(f"has a bilinear filler for {shape_text(shape)}. Use it only for square kernels.")
