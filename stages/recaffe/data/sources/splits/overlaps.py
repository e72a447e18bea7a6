"""Images that show the same ground, in place or shifted: frames of a clip, tiles that overlap, crops."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from recaffe.data.sources.splits.details import agree, own_details
from recaffe.data.sources.splits.looks import Look
from recaffe.data.sources.splits.neighbours import directions, nearest

_LEAST_AGREEMENT = 0.24  # Unrelated photographs reach about 0.1, and consecutive frames 0.5.
_PER_DECADE = 0.035  # More for each tenfold of images, as luck gets more tries.
_SPOTS = 12  # In each image.
_PATCH = np.arange(-5, 6, 2)  # The rows and columns around a spot that describe it.
_PASSES = 4  # Each looks beyond the groups found so far.
_ROUNDS = 4
_TRIES = 3  # For each image in each pass.


def overlaps(looks: Sequence[Look]) -> Iterator[tuple[int, int]]:
    """Enough pairs to connect the views of each scene. Like spots propose a shift, and the whole overlap decides."""
    details = own_details(looks)
    places, patches = (np.concatenate(parts) for parts in zip(*map(_spots, details), strict=True))
    groups = DisjointSet(range(len(looks)))
    least = _LEAST_AGREEMENT + _PER_DECADE * np.log10(len(looks))
    tried = set()
    for seed in range(_PASSES):
        owners = np.array([groups[index] for index in groups], np.int32).repeat(_SPOTS)
        found, distances = nearest(patches, owners, _ROUNDS, seed)
        ranks = distances.reshape(-1, _SPOTS).argsort(axis=1, kind="stable")
        spots = (ranks[:, :_TRIES] + _SPOTS * np.arange(len(looks))[:, None]).ravel()
        partners = found[spots]
        shifts = places[spots] - places[partners]
        proposals = np.column_stack([spots // _SPOTS, partners // _SPOTS, shifts])
        for proposal in map(tuple, proposals.tolist()):
            first, second, down, right = proposal
            if proposal in tried or groups.connected(first, second):
                continue
            tried.add(proposal)
            if agree(details[first], details[second], down, right, least):
                groups.merge(first, second)
                yield first, second


def _spots(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the most marked spots, and a description of each."""
    smooth = cv2.GaussianBlur(detail.astype(np.float32), (5, 5), 1.1)
    strength = np.abs(cv2.GaussianBlur(smooth, (5, 5), 1))
    margin = _PATCH[-1]
    peaks = (strength * (strength == cv2.dilate(strength, np.ones((5, 5), np.uint8))))[margin:-margin, margin:-margin]
    places = margin + np.column_stack(np.divmod(np.argsort(-peaks, axis=None, kind="stable")[:_SPOTS], len(peaks)))
    patches = smooth[places[:, :1, None] + _PATCH[:, None], places[:, 1:, None] + _PATCH]
    return places, directions(patches.reshape(_SPOTS, -1))
