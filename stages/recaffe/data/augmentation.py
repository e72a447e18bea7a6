"""Random changes to a training image that its mask follows."""

from dataclasses import dataclass


@dataclass
class AugmentConfig:
    crop_size: int = 256
    """The side of the square that is cut from each image; 0 takes whole images."""
    min_scale: float = 0.75
    max_scale: float = 1.5
    mirror: bool = True
    rotation: float = 0
    """The largest angle, in degrees."""
    jitter: float = 0.2
    """The largest change of brightness, contrast and saturation, as a fraction."""
    blur: float = 0
    """The largest standard deviation of a Gaussian blur, in pixels."""
    noise: float = 0
    """The largest standard deviation of added noise, in grey levels."""
    rare_fraction: float = 0.3
    """The share of crops that are placed on a class drawn for its rarity."""
