"""Evening out a matrix's singular values with matrix products alone, as the Muon rule needs."""

import torch
from torch import Tensor

ROUNDS = 5
QUINTIC = 3.4445, -4.7750, 2.0315
"""Of s, s³ and s⁵, from Muon's authors. Five rounds take any s from 0.002 to 1 into the range 0.68 to 1.21."""


def orthogonalised(x: Tensor) -> Tensor:
    """The same singular vectors, with each singular value near 1 unless it was next to nothing.

    A round multiplies x by a polynomial in x·xᵀ. That square is small, so the rounds work on it alone.
    """
    if x.shape[0] > x.shape[1]:
        return orthogonalised(x.T).T
    first, third, fifth = QUINTIC
    x = x / x.norm().clamp(min=1e-20)
    square = x @ x.T
    factor = identity = torch.eye(len(x), device=x.device)
    for _ in range(ROUNDS):
        polynomial = torch.addmm(square, square, square, beta=third, alpha=fifth).add_(identity, alpha=first)
        factor, square = polynomial @ factor, polynomial @ square @ polynomial
    return factor @ x
