"""Starting values for blobs."""

import math

import torch
from torch import Tensor

from recaffe.errors import NetError
from recaffe.formats import schema
from recaffe.layers.layer import Shape


def fill(shape: Shape, filler: schema.FillerParameter | None, generator: torch.Generator) -> Tensor:
    """A new tensor on the generator's device."""
    filler = filler or schema.FillerParameter()
    values = torch.empty(shape, device=generator.device)
    match filler.type:
        case "constant":
            return values.fill_(filler.value)
        case "gaussian":
            return values.normal_(filler.mean, filler.std, generator=generator)
        case "msra":
            return values.normal_(0, math.sqrt(2 / math.prod(shape[1:])), generator=generator)
        case "bilinear":
            return values.copy_(bilinear_kernel(shape[-1]))
    raise NetError(f'has the unknown filler "{filler.type}".')


def bilinear_kernel(size: int) -> Tensor:
    """The centred size×size kernel of bilinear upsampling, in float64."""
    tent = 1 - (torch.arange(size, dtype=torch.float64) - (size - 1) / 2).abs() / math.ceil(size / 2)
    return torch.outer(tent, tent)
