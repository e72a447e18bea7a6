"""Nearest neighbours among many vectors, in about linear time. Some are missed, the nearer the fewer."""

import numpy as np

LENGTH = 127
_BLOCK = 128  # Vectors that are all compared with each other.
_BLOCKS_AT_ONCE = 16  # What fits in the processor's cache.
_PLANES = 20  # Enough to tell a million vectors apart.


def directions(vectors: np.ndarray) -> np.ndarray:
    """The vectors along the last axis at one length, in whole numbers, whose products are exact in any order."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.rint(vectors * (LENGTH / np.maximum(lengths, 1e-6))).astype(np.int8)


def nearest(vectors: np.ndarray, owners: np.ndarray, rounds: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """For each of the `directions`, the nearest with another owner, and its squared distance (infinite if none).

    Each round sorts the vectors by the sides of random planes that they lie on, which brings near ones together.
    """
    random = np.random.default_rng(seed)
    found, distances = np.arange(len(vectors)), np.full(len(vectors), np.inf, np.float32)
    for _ in range(rounds):
        blocks = _blocks(vectors, random)
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[start : start + _BLOCKS_AT_ONCE]
            best, distance = _nearest_within(vectors[some].astype(np.float32), owners[some])
            nearer = distance < distances[some]
            found[some[nearer]] = np.take_along_axis(some, best, axis=1)[nearer]
            distances[some[nearer]] = distance[nearer]
    return found, distances


def _blocks(vectors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    planes = random.integers(-64, 65, (vectors.shape[1], _PLANES)).astype(np.float32)
    parts = np.array_split(vectors, 1 + len(vectors) // 4096)
    codes = np.concatenate([(part @ planes > 0) @ (1 << np.arange(_PLANES)) for part in parts])
    order = np.roll(np.argsort(codes, kind="stable"), random.integers(_BLOCK))
    return np.pad(order, (0, -len(order) % _BLOCK), mode="edge").reshape(-1, _BLOCK)


def _nearest_within(blocks: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    halves = (blocks * blocks).sum(axis=2) / 2
    closeness = blocks @ np.ascontiguousarray(blocks.transpose(0, 2, 1))
    closeness -= halves[:, None]
    closeness[owners[:, :, None] == owners[:, None]] = -np.inf
    best = closeness.argmax(axis=2)
    return best, 2 * (halves - np.take_along_axis(closeness, best[..., None], axis=2)[..., 0])
