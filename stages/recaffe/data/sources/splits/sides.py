"""Choosing the groups to hold out."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee

OPEN, TRAIN, VAL = -1, 0, 1

_BLOCKS = 10
_CANDIDATES = 8
"""Of each class and side, the smallest groups that may change sides."""


def spread(sides: np.ndarray, graph: csr_array) -> np.ndarray:
    """A new image takes the side of the nearest old one in its group."""
    if (sides == OPEN).all():
        return sides
    *_, nearest = dijkstra(graph, False, np.flatnonzero(sides != OPEN), True, True, min_only=True)
    return np.where(nearest < 0, OPEN, sides[nearest.clip(0)])


def blocks_of(members: np.ndarray, names: Sequence[str], graph: csr_array) -> np.ndarray:
    """The number of each member's block: runs in the order of the names if those are numbered, or else of the links."""
    own = [names[member] for member in members]
    if len({re.sub(r"\d+", "", name) for name in own}) <= max(len(own) // 3, 1):
        order = np.array(sorted(range(len(own)), key=lambda place: _natural(own[place])))
    else:
        order = reverse_cuthill_mckee(graph[members][:, members], symmetric_mode=True)
    return np.argsort(order) * min(_BLOCKS, len(own)) // len(own)


def by_lot(sides: np.ndarray, sizes: np.ndarray, lots: np.ndarray, fraction: float) -> np.ndarray:
    """Groups in the order of their lots, as far as each brings `val` nearer to its share.

    An image that stands alone needs only its own lot, so that no other has a say in its side.
    """
    is_single, wanted = (sides == OPEN) & (sizes == 1) & (lots >= 0), fraction * sizes.sum()
    chosen = np.where(sides == OPEN, is_single & (lots < fraction), sides)
    held_out = sizes[chosen == VAL].sum()

    def take(groups: np.ndarray) -> None:
        nonlocal held_out
        for group in groups[np.argsort(lots[groups], kind="stable")]:
            if held_out + sizes[group] / 2 < wanted:
                chosen[group], held_out = VAL, held_out + sizes[group]

    take(np.flatnonzero((sides == OPEN) & ~is_single))
    if sizes.max() > 1 and held_out < wanted / 2:  # The groups were too large.
        take(np.flatnonzero(is_single & (chosen == TRAIN)))
    return chosen


def with_every_class(sides: np.ndarray, is_free: np.ndarray, sizes: np.ndarray, holds: csr_array) -> np.ndarray:
    """Moves the fewest images that put each class that two groups hold on both sides, as far as that can be.

    `holds` is classes × groups. Its last row, which counts most, has every group with any label.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import eye_array, hstack, vstack

    in_val, in_all = holds @ sides, holds.sum(axis=1)
    scarcity = np.minimum(in_val, in_all - in_val)
    if not ((in_all > 1) & (scarcity == 0)).any():
        return sides
    candidates = set()
    for row in np.flatnonzero((in_all > 1) & (scarcity <= 2)):
        holders = holds.indices[holds.indptr[row] : holds.indptr[row + 1]]
        for side in TRAIN, VAL:
            movable = holders[is_free[holders] & (sides[holders] == side)]
            candidates.update(movable[np.argsort(sizes[movable], kind="stable")[:_CANDIDATES]].tolist())
    if not (moving := sorted(candidates)):
        return sides

    # Unknowns: whether each candidate moves; and for each class, whether `val` lacks it, and whether `train` does.
    rows = np.flatnonzero(in_all > 1)
    gains = holds[rows][:, moving] * (1 - 2 * sides[moving])
    lacks = np.tile(np.where(rows == len(in_all) - 1, 2 * len(rows), 1) * 2 * sizes[moving].sum(), 2)
    costs = np.concatenate([sizes[moving] + np.linspace(0, 0.5, len(moving)) / len(moving) ** 0.5, lacks])
    needs = np.concatenate([1 - in_val[rows], 1 - (in_all - in_val)[rows]])
    constraint = LinearConstraint(hstack([vstack([gains, -gains]), eye_array(len(needs))]), needs)
    options = {"mip_rel_gap": 0, "node_limit": 1000}
    best = milp(costs, constraints=constraint, integrality=np.ones(len(costs)), bounds=Bounds(0, 1), options=options)
    moved = sides.copy()
    moved[moving] ^= best.x[: len(moving)].round().astype(int) if best.x is not None else 0
    return moved


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
