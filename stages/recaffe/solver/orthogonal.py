"""Evening out a matrix's singular values with matrix products alone, as the Muon rule needs."""

from collections.abc import Sequence

import torch
from torch import Tensor

ROUNDS = 5
QUINTIC = 3.4445, -4.7750, 2.0315
"""Of s, s³ and s⁵, from Muon's authors. Five rounds take any s from 0.002 to 1 into the range 0.68 to 1.21."""


def orthogonalisers(matrices: Sequence[Tensor]) -> Tensor:
    """For each x, the f for which f·x has x's singular vectors, and each singular value near 1 unless it was next to
    nothing. The matrices have one number of rows, and at least as many columns.

    A round multiplies x by a polynomial in x·xᵀ. Those squares are small and alike, so the rounds work on their stack.
    """
    first, third, fifth = QUINTIC
    squares = torch.stack([x @ x.T for x in matrices])
    squared_norms = squares.diagonal(0, 1, 2).sum(1).clamp(min=1e-36).view(-1, 1, 1)
    squares /= squared_norms
    identity = torch.eye(squares.shape[1], device=squares.device)
    factors = identity * squared_norms.rsqrt()
    for _ in range(ROUNDS):
        polynomials = torch.baddbmm(squares, squares, squares, beta=third, alpha=fifth).add_(identity, alpha=first)
        factors, squares = polynomials.bmm(factors), polynomials.bmm(squares).bmm(polynomials)
    return factors
