"""The detail that is an image's own, and how well two images agree in it."""

from collections.abc import Sequence

import cv2
import numpy as np

from recaffe.data.sources.splits.looks import SIDE, Look

_ONE = 48  # Detail is held in whole numbers, with room for the peaks that filtering adds.
_STRONGEST_WAVE = 5 * SIDE  # The waves of random detail have about SIDE.
_STANDS_OUT = 2.5  # Times the strength of the waves of about that length and direction.
_RIG_SHARE = 0.6  # Of the images. A background that fewer have is taken for that of one clip.
_RIG_CORRELATION = 0.15
_SAMPLE = 500  # Images from which to learn the rig.
_PROMISING = 0.42  # The share that is left of an agreement when one image is slightly turned or enlarged.
_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.002)


def own_details(looks: Sequence[Look]) -> list[np.ndarray]:
    """Each image's detail, without what it has from a fixed rig or from a pattern that repeats."""
    rig = _rig(np.array([look.detail() for look in looks[:: 1 + len(looks) // _SAMPLE]]))
    details = (look.detail() for look in looks)
    own = (_without_patterns(detail - rig * (detail * rig).sum()) for detail in details)
    return [np.rint(_ONE * detail).clip(-127, 127).astype(np.int8) for detail in own]


def _rig(details: np.ndarray) -> np.ndarray:
    """The detail that most of the images share, at a length of 1, or zeros if there is none."""
    total = details.sum(axis=0)
    correlations = [cv2.compareHist(detail, total - detail, cv2.HISTCMP_CORREL) for detail in details]
    shared = np.mean(np.greater(correlations, _RIG_CORRELATION)) > _RIG_SHARE
    return shared * total / max(np.sqrt((total * total).sum()), 1e-6)


def _without_patterns(detail: np.ndarray) -> np.ndarray:
    """Stripes and grids, which any two images of them share at some shift, are a few very strong waves."""
    waves = cv2.dft(detail, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)
    strengths = np.abs(waves[..., 0])
    limits = (_STANDS_OUT * cv2.blur(strengths, (7, 7))).clip(1, _STRONGEST_WAVE)
    waves[..., 0] *= limits / np.maximum(strengths, limits)
    return cv2.idft(waves.view(np.float32), flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)


def agree(first: np.ndarray, second: np.ndarray, down: int, right: int, least: float) -> bool:
    """Whether they agree by `least`, with the second about so far down and to the right in the first."""
    agreement = _agreement(_part(first, down, right), _part(second, -down, -right))
    if _PROMISING * least < agreement < least:
        agreement = _aligned_agreement(first, second, down, right)
    return agreement >= least


def _part(detail: np.ndarray, down: int, right: int) -> np.ndarray:
    return detail[max(down, 0) : SIDE + down, max(right, 0) : SIDE + right]


def _agreement(one: np.ndarray, other: np.ndarray) -> float:
    """The mean product, less for a small overlap, so that chance does equally well at any. Flat parts add nothing."""
    return float(np.vdot(one.astype(np.float32), other)) / (_ONE**2 * SIDE * max(one.size, 1) ** 0.5)


def _aligned_agreement(first: np.ndarray, second: np.ndarray, down: int, right: int) -> float:
    """After a search for the affine map that fits best."""
    one, other = first.astype(np.float32), second.astype(np.float32)
    warp: np.ndarray = np.array([[1, 0, right], [0, 1, down]], np.float32)
    try:
        _, warp = cv2.findTransformECC(other, one, warp, cv2.MOTION_AFFINE, _STEPS)
    except cv2.error:  # It found none.
        return 0
    moved = cv2.warpAffine(one, warp, (SIDE, SIDE), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    return _agreement(moved[moved != 0], second[moved != 0])
