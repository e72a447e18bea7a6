"""The generated dataset: figures of any colour on textured ground, so that only their shape tells their class."""

import cv2
import numpy as np

CLASSES = ("background", "disc", "ring", "triangle", "cross")
_VOID = 255
_SIDES = (96, 112, 128, 144, 160)
_PIXELS_PER_FIGURE = 4000
_LEAST_CONTRAST = 110


def draw_scene(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A BGR image and its label, which is void along every outline."""
    height, width = (int(side) for side in random.choice(_SIDES, 2))
    ground = random.uniform(40, 215, 3)
    image = np.full((height, width, 3), ground, np.float32)
    label = np.zeros((height, width), np.uint8)
    figures = np.zeros_like(label)
    colours = [ground]
    for number, (x, y, radius) in enumerate(_places(random, height, width), start=1):
        kind = int(random.integers(1, len(CLASSES)))
        inside = _figure(CLASSES[kind], label.shape, x, y, radius, random.uniform(0, 2 * np.pi))
        colours.append(_colour_unlike([ground, colours[-1]], random))
        image[inside], label[inside], figures[inside] = colours[-1], kind, number
    label[cv2.morphologyEx(figures, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0] = _VOID
    return (image + _texture(random, height, width)).clip(0, 255).astype(np.uint8), label


def _places(random: np.random.Generator, height: int, width: int) -> list[tuple[float, float, float]]:
    """Centres and radii. Figures may overlap, but not so far that one is past recognising."""
    places: list[tuple[float, float, float]] = []
    for _ in range(40):
        radius = random.uniform(15, 28)
        x, y = random.uniform(0.8 * radius, np.array([width, height]) - 0.8 * radius)
        if all(np.hypot(x - u, y - v) > 0.7 * (radius + other) for u, v, other in places):
            places.append((x, y, radius))
    return places[: 1 + height * width // _PIXELS_PER_FIGURE]


def _figure(kind: str, shape: tuple[int, ...], x: float, y: float, radius: float, angle: float) -> np.ndarray:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    u = ((columns - x) * np.cos(angle) + (rows - y) * np.sin(angle)) / radius
    v = ((rows - y) * np.cos(angle) - (columns - x) * np.sin(angle)) / radius
    if kind == "disc":
        return u**2 + v**2 < 0.8**2
    if kind == "ring":
        return np.abs(np.sqrt(u**2 + v**2) - 0.7) < 0.22
    if kind == "triangle":
        return (v > -0.55) & (v + np.sqrt(3) * np.abs(u) < 1.1)
    return (np.minimum(np.abs(u), np.abs(v)) < 0.26) & (np.maximum(np.abs(u), np.abs(v)) < 0.95)


def _colour_unlike(others: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    while True:
        colour = random.uniform(0, 255, 3)
        if all(np.linalg.norm(colour - other) > _LEAST_CONTRAST for other in others):
            return colour


def _texture(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Blotches, grain and pixel noise."""
    texture = np.zeros((height, width, 3), np.float32)
    for cell, strength in ((24, 12), (6, 7), (1, 4)):
        noise = random.standard_normal((height // cell, width // cell, 3), np.float32)
        texture += strength * cv2.resize(noise, (width, height))
    return texture
