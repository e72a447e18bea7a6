"""Images that show practically the same picture: encoded again, resized, brightened, mirrored or turned."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from recaffe.data.sources.splits.looks import Look
from recaffe.data.sources.splits.neighbours import directions, nearest

_FREQUENCIES = 10
_PASSES = 4  # Each looks beyond the copies found so far.
_ROUNDS = 4
_FARTHEST = 50**2  # Between the spectra of two copies, which have a length of 127.
_LEAST_CORRELATION = 0.95
_MOST_CHANGE = 40  # Grey levels at any one place, once the tones are matched. More is a thing that moved.
_MOST_DETAIL_CHANGE = 0.25  # As a share of the detail in both. Detail that is unrelated gives 1.
_STRAY_DETAIL = 0.04  # What compression adds to a picture that had none.


def copies(looks: Sequence[Look]) -> Iterator[tuple[int, int]]:
    """Enough pairs to connect each picture's copies."""
    spectra = np.array([_spectrum(look) for look in looks])
    # What all spectra share tells none apart. Half stays, as the median may be that of one picture's copies.
    spectra = directions(spectra - np.median(spectra, axis=0) / 2)
    groups = DisjointSet(range(len(looks)))
    tried = set()
    for seed in range(_PASSES):
        found, distances = nearest(spectra, np.array([groups[index] for index in groups]), _ROUNDS, seed)
        for first in np.flatnonzero(distances < _FARTHEST).tolist():
            second = int(found[first])
            pair = min(first, second), max(first, second)
            if pair not in tried and not groups.connected(*pair) and _same(looks[first], looks[second]):
                groups.merge(*pair)
                yield pair
            tried.add(pair)


def _spectrum(look: Look) -> np.ndarray:
    """The strength of the coarsest waves, which mirroring and turning do not change."""
    frequencies = np.arange(_FREQUENCIES)
    waves = np.abs(cv2.dct(look.picture())[:_FREQUENCIES, :_FREQUENCIES]) * np.add.outer(frequencies, frequencies)
    spectrum = (waves + waves.T)[frequencies[:, None] >= frequencies]
    return spectrum / max(spectrum.sum(), 1)


def _turns(picture: np.ndarray) -> np.ndarray:
    flips = np.array([picture, picture[::-1], picture[:, ::-1], picture[::-1, ::-1]])
    return np.concatenate([flips, flips.transpose(0, 2, 1)])


def _same(first: Look, second: Look) -> bool:
    picture, turns = first.picture(), _turns(second.picture())
    turn = np.einsum("ij,kij->k", picture - picture.mean(), turns).argmax()
    if cv2.compareHist(picture, turns[turn], cv2.HISTCMP_CORREL) < _LEAST_CORRELATION:
        return False
    if min(_change(picture, turns[turn]), _change(turns[turn], picture)) > _MOST_CHANGE:
        return False
    one, other = first.detail(), _turns(second.detail())[turn]
    return bool(np.mean((one - other) ** 2) < _MOST_DETAIL_CHANGE * np.mean(one**2 + other**2) + _STRAY_DETAIL)


def _change(source: np.ndarray, target: np.ndarray) -> float:
    """The most by which any pixel of `target` differs from what the pixels of that tone in `source` became."""
    tones = source.ravel().astype(np.intp) // 16
    change = (target - source).ravel()
    usual = np.bincount(tones, change) / np.maximum(np.bincount(tones), 1)
    return float(np.abs(change - usual[tones]).max())
