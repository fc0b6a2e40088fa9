"""Random changes that a film could really show: position, size, contrast and sharpness."""

import numpy as np
from PIL import Image

from models.preprocessing import Picture, resize


def augment(picture: Picture, side: int, resolution: int, rng: np.random.Generator) -> Picture:
    """A varied square copy of `side` pixels that holds no more detail than `resolution` pixels would."""
    square = resize(resize(picture, min(resolution, *picture.shape)), side)
    angle = np.radians(rng.uniform(-6, 6))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = rng.uniform(0.88, 1.04) * rng.uniform(0.97, 1.03, size=2)
    matrix = turn * stretch
    shift = side * (0.5 + rng.uniform(-0.04, 0.04, size=2) - matrix @ (0.5, 0.5))
    moved = Image.fromarray(square).transform(
        (side, side),
        Image.Transform.AFFINE,
        np.column_stack([matrix, shift]).ravel().tolist(),
        Image.Resampling.BILINEAR,
    )
    gamma = np.exp(rng.uniform(-0.3, 0.3))
    return np.asarray(np.power(np.asarray(moved).clip(0, 1), gamma, dtype=np.float32))
