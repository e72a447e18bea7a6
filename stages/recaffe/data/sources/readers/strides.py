"""What run lengths show of the image that they were written for: the length of its columns or rows."""

import numpy as np

_SHORTEST = 8
_FEWEST_RUNS = 6
_RUNS_PER_LINE = 64
_SAMPLED_RUNS = 2000
_CANDIDATES = 5
_CLEARLY = 0.7


def likeliest_stride(edges: np.ndarray, expected: int) -> int:
    """`edges` has each run's start and end. A shape changes little from one line to the next, which is a stride on.

    It is `expected` unless another fits clearly better, and 0 if there are too few runs to tell.
    """
    starts = edges[: 2 * _SAMPLED_RUNS : 2]
    if len(starts) < _FEWEST_RUNS:
        return 0
    gaps = np.concatenate([starts[step:] - starts[:-step] for step in range(1, min(_RUNS_PER_LINE, len(starts)))])
    strides, counts = np.unique(gaps[gaps >= _SHORTEST], return_counts=True)
    candidates = strides[np.argsort(-counts, kind="stable")[:_CANDIDATES]].tolist()
    best = min(candidates, key=lambda stride: _change(edges, stride), default=expected)
    return best if _change(edges, best) < _CLEARLY * _change(edges, expected) else expected


def _change(edges: np.ndarray, stride: int) -> int:
    """How many pixels differ from the one that is `stride` further on."""
    merged = np.sort(np.concatenate([edges, edges + stride]))
    return int((merged[1::2] - merged[::2]).sum())
