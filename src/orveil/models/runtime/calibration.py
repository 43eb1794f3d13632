"""Synthetic images for int8 calibration, so that quantization needs no real footage."""

import cv2
import numpy as np


def draw_images() -> list[np.ndarray]:
    """Returns calibration images. They suit only layers that respond to edges and textures."""
    return [draw_image(256, 224, seed) for seed in range(8)]


def draw_image(width: int, height: int, seed: int) -> np.ndarray:
    """Draws overlapping ellipses of all sizes, which have the statistics of a photograph."""
    rng, rgb = np.random.default_rng(seed), np.zeros((height, width, 3), np.uint8)
    radii = np.sort(1.5 / rng.random(400 * (1 + seed % 4)) ** 0.8 * rng.uniform(1, 4))[::-1]
    rgb[:] = rng.integers(0, 256, 3)
    for radius in radii.clip(max=width):
        colour = (rng.uniform(0, 255) + rng.normal(0, 45, 3)).clip(0, 255).tolist()
        centre = rng.integers(0, (width, height)).tolist()
        axes = (radius * rng.uniform(0.3, 1.5, 2)).astype(int).tolist()
        cv2.ellipse(rgb, centre, axes, rng.uniform(0, 180), 0, 360, colour, -1, cv2.LINE_AA)
    return rgb
