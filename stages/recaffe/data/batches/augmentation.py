"""Random changes to a training image, which its mask follows."""

from dataclasses import dataclass

import cv2
import numpy as np

from recaffe.errors import ConfigError


@dataclass
class AugmentConfig:
    crop_size: int = 256
    """The side of the square that is cut from each image; 0 takes whole images."""
    min_scale: float = 0.75
    max_scale: float = 1.5
    mirror: bool = True
    rotation: float = 0
    """The largest angle, in degrees."""
    stretch: float = 0
    """The largest change of the width, as a fraction. The height changes the other way."""
    jitter: float = 0.2
    """The largest change of brightness, contrast and saturation, as a fraction."""
    tint: float = 0
    """The largest change of each colour channel on its own, as a fraction."""
    blur: float = 0
    """The largest standard deviation of a Gaussian blur, in pixels."""
    noise: float = 0
    """The largest standard deviation of added noise, in grey levels."""
    rare_fraction: float = 0.3
    """The share of samples that are chosen, and cropped, to show a class that is drawn for its rarity."""

    def __post_init__(self) -> None:
        if not 0 < self.min_scale <= self.max_scale:
            raise ConfigError(
                f"augment.min_scale is {self.min_scale} and max_scale {self.max_scale}. "
                "Make them positive, and in order."
            )
        for key in "crop_size", "rotation", "blur", "noise":
            if not getattr(self, key) >= 0:
                raise ConfigError(f"augment.{key} is {getattr(self, key)}. Make it 0 or more.")
        for key in "stretch", "jitter", "tint", "rare_fraction":
            if not 0 <= getattr(self, key) <= 1:
                raise ConfigError(f"augment.{key} is {getattr(self, key)}. It is a fraction: make it 0 to 1.")


DEGRADED_SHARE = 0.3
"""Of the samples that are blurred, and again of those that get noise. The rest look like the images to come."""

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
        linear *= (1 + config.stretch) ** (rng.uniform(-1, 1) * np.array([1, -1]))
    if config.mirror and rng.random() < 0.5:
        linear[0] *= -1
    return np.column_stack([linear, view_centre - linear @ image_centre]), (int(view[0]), int(view[1]))


def augmented(
    image: np.ndarray,
    label: np.ndarray,
    config: AugmentConfig,
    rng: np.random.Generator,
    outside: tuple[list[float], int],
    focus: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`outside` is the colour and the label of whatever lies beyond the image."""
    view, size = random_view((label.shape[1], label.shape[0]), config, rng, focus)
    image = cv2.warpAffine(image, view, size, flags=cv2.INTER_LINEAR, borderValue=outside[0])
    label = cv2.warpAffine(label, view, size, flags=cv2.INTER_NEAREST, borderValue=outside[1])
    if config.jitter or config.tint:
        image = cv2.transform(image, _colour_change(image, config, rng))
    if config.blur and rng.random() < DEGRADED_SHARE:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, 1) * config.blur)
    if config.noise and rng.random() < DEGRADED_SHARE:
        # Less for a faint image, such as one of 12 bits that is stored in 16.
        strength = rng.uniform(0, config.noise) * min(cv2.meanStdDev(image)[1].mean() / FULL_CONTRAST, 1)
        noise = np.float32(strength) * rng.standard_normal(image.shape, np.float32)
        image = cv2.add(image, noise, dtype=cv2.CV_8U if image.dtype == np.uint8 else cv2.CV_32F)
    return image, label


def _colour_change(image: np.ndarray, config: AugmentConfig, rng: np.random.Generator) -> np.ndarray:
    """Saturation, contrast, brightness and tint as one 3×4 matrix, so that they cost one pass."""
    saturation, contrast, brightness = rng.uniform(1 - config.jitter, 1 + config.jitter, 3)
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    grey = _LUMA @ cv2.mean(image)[:3]
    tint = rng.uniform(1 - config.tint, 1 + config.tint, (3, 1)) if config.tint else 1
    return brightness * tint * np.column_stack([contrast * mixing, np.full(3, (1 - contrast) * grey)])
