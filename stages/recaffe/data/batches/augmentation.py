"""Random changes to a training image, which its mask follows."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from recaffe.errors import ConfigError

USUAL_CROP = 256


@dataclass
class AugmentConfig:
    crop_size: int | None = USUAL_CROP
    """The side of the square that is cut from each image. 0 takes whole images, and null what suits the model. It
    shrinks if a typical image would not fill half of it."""
    min_scale: float = 0.75
    """Each sample is resized by a random factor of at least this."""
    max_scale: float = 1.5
    """The largest such factor."""
    mirror: bool = True
    """Swaps left and right, half of the time."""
    flip: bool = False
    """Turns the sample upside down, half of the time."""
    quarter_turns: bool = False
    """Turns it by a random multiple of 90°. Set this and `flip` for images that have no up, as from the air or a
    microscope."""
    rotation: float = 0
    """The largest angle, in degrees."""
    stretch: float = 0
    """The largest change of the width, as a fraction. The height changes the other way."""
    jitter: float = 0.2
    """The largest change of brightness, contrast and saturation, as a fraction. Only photographs have saturation."""
    tint: float = 0
    """The largest change of each channel on its own, as a fraction."""
    blur: float = 0
    """The largest standard deviation of a Gaussian blur, in pixels."""
    noise: float = 0
    """The largest standard deviation of added noise, in grey levels."""
    rare_fraction: float = 0.3
    """The share of samples that are chosen, and cropped, to show a class that is drawn for its rarity."""
    function: str | None = None
    """`FILE.py:NAME` of your own augmentation, which gets each sample after all of the above."""

    def __post_init__(self) -> None:
        if not 0 < self.min_scale <= self.max_scale:
            raise ConfigError(
                f"augment.min_scale is {self.min_scale} and max_scale {self.max_scale}. "
                "Make them positive, and in order."
            )
        for key in "crop_size", "rotation", "blur", "noise":
            if not (getattr(self, key) or 0) >= 0:
                raise ConfigError(f"augment.{key} is {getattr(self, key)}. Make it 0 or more.")
        for key in "stretch", "jitter", "tint", "rare_fraction":
            if not 0 <= getattr(self, key) <= 1:
                raise ConfigError(f"augment.{key} is {getattr(self, key)}. It is a fraction: make it 0 to 1.")


DEGRADED_SHARE = 0.3
"""Of the samples that are blurred, and again of those that get noise. The rest look like the images to come."""

_MOST_CHANNELS = 4
"""That OpenCV takes in one call."""

FULL_CONTRAST = 40
"""The standard deviation of an ordinary photograph, in grey levels."""

_LUMA = np.array([0.114, 0.587, 0.299])


def random_view(
    size: tuple[int, int], config: AugmentConfig, rng: np.random.Generator, focus: np.ndarray | None = None
) -> tuple[np.ndarray, tuple[int, int]]:
    """An affine map from an image of this width and height to a sample, and the sample's width and height.

    The sample shows the point `focus` (x, y). Unless it is turned or stretched, it lies within the image, or else holds
    all of it.
    """
    scale = rng.uniform(config.min_scale, config.max_scale)
    scaled = np.maximum(np.round(np.multiply(size, scale)), 1)
    view = np.array([config.crop_size] * 2) if config.crop_size else scaled
    slack = scaled - view
    if focus is None:
        corner = np.floor(np.minimum(slack, 0) + rng.random(2) * (np.abs(slack) + 1))
    else:
        corner = np.floor((focus + 0.5) * scale - rng.uniform(0.2, 0.8, 2) * view)
        corner = np.clip(corner, np.minimum(slack, 0), np.maximum(slack, 0))

    view_centre = (view - 1) / 2
    image_centre = (corner + view_centre + 0.5) / scale - 0.5
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(-config.rotation, config.rotation), scale)[:, :2]
    if config.stretch:
        linear = linear * (1 + config.stretch) ** (rng.uniform(-1, 1) * np.array([1, -1]))
    if config.mirror and rng.random() < 0.5:
        linear[0] *= -1
    if config.flip and rng.random() < 0.5:
        linear[1] *= -1
    for _ in range(rng.integers(4) if config.quarter_turns else 0):
        linear, view, view_centre = np.array([linear[1], -linear[0]]), view[::-1], view_centre[::-1]
    return np.column_stack([linear, view_centre - linear @ image_centre]), (int(view[0]), int(view[1]))


def augmented(
    image: np.ndarray,
    label: np.ndarray,
    config: AugmentConfig,
    rng: np.random.Generator,
    outside: tuple[list[float], int],
    focus: np.ndarray | None = None,
    is_photograph: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """`outside` is the colour and the label of whatever lies beyond the image."""
    view, size = random_view((label.shape[1], label.shape[0]), config, rng, focus)
    if image.shape[2] > _MOST_CHANNELS:  # OpenCV copies a group of channels first, and would copy all of the image.
        seen, view = _seen_part(view, size, label.shape)
        image, label = image[seen], label[seen]
    label = cv2.warpAffine(label, view, size, flags=cv2.INTER_NEAREST, borderValue=outside[1])
    parts = [
        cv2.warpAffine(image[..., group], view, size, flags=cv2.INTER_LINEAR, borderValue=outside[0][group])
        for group in channel_groups(image)
    ]
    if config.jitter or config.tint:
        changes = [_colour_change(parts[0], config, rng)] if is_photograph else _band_changes(parts, config, rng)
        parts = [cv2.transform(part, change) for part, change in zip(parts, changes, strict=True)]
    if config.blur and rng.random() < DEGRADED_SHARE:
        deviation = rng.uniform(0.2, 1) * config.blur
        parts = [cv2.GaussianBlur(part, (0, 0), deviation) for part in parts]
    if config.noise and rng.random() < DEGRADED_SHARE:
        strength = rng.uniform(0, config.noise)
        parts = [_noisy(part, strength, rng, is_photograph) for part in parts]
    return np.dstack(parts) if parts[1:] else parts[0], label


def _seen_part(
    view: np.ndarray, size: tuple[int, int], shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], np.ndarray]:
    """The rows and columns that a view reads of an image of this shape, and the same view of just those."""
    corners = cv2.invertAffineTransform(view) @ [[0, size[0], 0, size[0]], [0, 0, size[1], size[1]], [1, 1, 1, 1]]
    left, top = first = np.clip(corners.min(1) - 2, 0, np.subtract(shape[::-1], 1)).astype(int)
    right, bottom = np.maximum(corners.max(1) + 3, first + 1).astype(int)
    return np.s_[top:bottom, left:right], np.column_stack([view[:, :2], view @ [left, top, 1]])


def channel_groups(image: np.ndarray) -> list[slice]:
    return [slice(first, first + _MOST_CHANNELS) for first in range(0, image.shape[2], _MOST_CHANNELS)]


def _noisy(image: np.ndarray, strength: float, rng: np.random.Generator, is_photograph: bool) -> np.ndarray:
    """Less on a flat view or band, which the noise would drown."""
    deviations = cv2.meanStdDev(image)[1].ravel()
    share = np.minimum((deviations.mean() if is_photograph else deviations) / FULL_CONTRAST, 1)
    noise = np.asarray(strength * share, np.float32) * rng.standard_normal(image.shape, np.float32)
    return cv2.add(image, noise, dtype=cv2.CV_8U if image.dtype == np.uint8 else cv2.CV_32F)


def _band_changes(parts: list[np.ndarray], config: AugmentConfig, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A matrix for each part. No band leaks into another: contrast turns about each band's own mean."""
    contrast, brightness = rng.uniform(1 - config.jitter, 1 + config.jitter, 2)
    for part in parts:
        means = np.array(cv2.mean(part)[: np.atleast_3d(part).shape[2]])
        tint = rng.uniform(1 - config.tint, 1 + config.tint, (len(means), 1))
        yield brightness * tint * np.column_stack([contrast * np.eye(len(means)), (1 - contrast) * means])


def _colour_change(image: np.ndarray, config: AugmentConfig, rng: np.random.Generator) -> np.ndarray:
    """Saturation, contrast, brightness and tint as one 3×4 matrix, so that they cost one pass."""
    saturation, contrast, brightness = rng.uniform(1 - config.jitter, 1 + config.jitter, 3)
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    grey = _LUMA @ cv2.mean(image)[:3]
    tint = rng.uniform(1 - config.tint, 1 + config.tint, (3, 1)) if config.tint else 1
    return brightness * tint * np.column_stack([contrast * mixing, np.full(3, (1 - contrast) * grey)])
