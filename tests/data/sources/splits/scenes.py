"""Generated pictures that belong together, and others that only seem to."""

import cv2
import numpy as np


def landscape(random, height=120, width=160):
    """Blotches of every size, as in a photograph."""
    picture = np.full((height, width, 3), 128, np.float32)
    for cell, strength in ((48, 30), (16, 22), (6, 14), (3, 8)):
        noise = random.standard_normal((height // cell + 2, width // cell + 2, 3), np.float32)
        picture += strength * cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    return picture.clip(0, 255).astype(np.uint8)


def noisy(random, picture, strength=3):
    return (picture + strength * random.standard_normal(picture.shape, np.float32)).clip(0, 255).astype(np.uint8)


def clip(random, frames=10, speed=6):
    """A camera drifts over a landscape by `speed` pixels a frame, while three discs move on their own."""
    reach = speed * frames
    scene = landscape(random, 120 + 2 * reach, 160 + 2 * reach)
    angle = random.uniform(0, 2 * np.pi)
    places, paces = random.uniform(20, 100, (3, 2)), random.uniform(-5, 5, (3, 2))
    colours = random.uniform(0, 255, (3, 3))
    pictures = []
    for time in range(frames):
        top, left = (reach + round(speed * time * along) for along in (np.sin(angle), np.cos(angle)))
        picture = scene[top : top + 120, left : left + 160].copy()
        for place, colour in zip(places + time * paces, colours, strict=True):
            cv2.circle(picture, place.astype(int).tolist(), 12, colour.tolist(), -1)
        pictures.append(noisy(random, picture))
    return pictures


def tiles(scene, side=128, stride=128):
    tops, lefts = (range(0, length - side + 1, stride) for length in scene.shape[:2])
    return [scene[top : top + side, left : left + side] for top in tops for left in lefts]


def conveyor(random, count):
    """Different parts on one belt, before a fixed camera."""
    belt = landscape(random) // 2 + 60 * (np.arange(120) // 9 % 2).astype(np.uint8)[:, None, None]
    pictures = []
    for _ in range(count):
        picture, (top, left) = belt.copy(), random.integers(30, 60, 2)
        picture[top : top + 40, left : left + 50] = landscape(random, 40, 50)
        pictures.append(noisy(random, picture))
    return pictures


def fundus(random, count):
    """Different eyes, each a disc that darkens outwards in a black surround."""
    rows, columns = np.ogrid[-60:60, -80:80]
    radius = np.hypot(rows, columns)[..., None] / 58
    return [((radius < 1) * (150 - 70 * radius**2 + landscape(random) / 4)).astype(np.uint8) for _ in range(count)]


def weave(random, count):
    """Different pieces of one cloth."""
    rows, columns = np.mgrid[:96, :96][..., None]
    shifts = random.uniform(0, 2 * np.pi, (count, 2))
    return [noisy(random, 128 + 30 * np.sin(0.9 * columns + x) + 30 * np.sin(0.7 * rows + y), 20) for x, y in shifts]


def volume(random, slices):
    """Each slice has most of the blotches of the one before, and none of its grain."""
    coarse = random.standard_normal((slices + 2, 10, 10), np.float32)
    layers = [cv2.resize(coarse[depth : depth + 3].sum(axis=0), (96, 96)) for depth in range(slices)]
    return [noisy(random, 128 + 20 * layer[..., None], 25) for layer in layers]
