"""Generated cracks: `python -m tests.benchmarks.cracks DIR` writes DIR/images and DIR/masks.

Wandering lines, 2 to 3 pixels wide and 30 grey levels darker, cover 1% of a noisy texture, among dark blobs that are
background.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

SIDE = 256
FINE = 4
"""Lines are drawn this many times larger, because OpenCV has no exact widths of 2 and 3."""


def scene(rng):
    image = np.full((SIDE, SIDE), rng.uniform(110, 170))
    for cell, strength in (32, 10), (6, 7), (1, 10):
        image += strength * cv2.resize(rng.standard_normal((SIDE // cell,) * 2), (SIDE, SIDE))
    blobs = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(4, 10)):
        centre, axes = rng.integers(0, SIDE, 2).tolist(), rng.integers(3, 14, 2).tolist()
        cv2.ellipse(blobs, centre, axes, rng.uniform(0, 180), 0, 360, 1, -1)
    lines = np.zeros((SIDE * FINE, SIDE * FINE), np.uint8)
    while lines.mean() < 0.0085 * 255:
        angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.25, 30))
        path = rng.uniform(0, SIDE, 2) + np.cumsum(4 * np.column_stack([np.cos(angles), np.sin(angles)]), 0)
        cv2.polylines(lines, [(path * FINE).astype(np.int32)], False, 255, int(rng.integers(2, 4)) * FINE - 1)
    mask = cv2.resize(lines, (SIDE, SIDE), interpolation=cv2.INTER_AREA) > 127
    return (image - 30 * (mask | blobs)).clip(0, 255).astype(np.uint8), 255 * mask.astype(np.uint8)


def write(folder, count=100):
    rng = np.random.default_rng(0)
    for index in range(count):
        for kind, picture in zip(("images", "masks"), scene(rng), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / kind / f"{index:03}.png"), picture)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
