"""Random changes to a colour picture that has no right way up, for the tasks to combine."""

import numpy as np

from models.inference.pictures.preprocessing import Picture, resize


def cropped(picture: Picture, share: float, rng: np.random.Generator) -> Picture:
    """`share` of the height and of the width, from anywhere."""
    height, width = (max(round(share * length), 1) for length in picture.shape[:2])
    top, left = rng.integers(picture.shape[0] - height + 1), rng.integers(picture.shape[1] - width + 1)
    return picture[top : top + height, left : left + width]


def turned(picture: Picture, side: int, least_detail: float, rng: np.random.Generator) -> Picture:
    """A square, turned by right angles and mirrored. One in five keeps only a share of its resolution."""
    if rng.random() < 0.2:
        picture = resize(picture, round(side * rng.uniform(least_detail, 1)))
    return np.rot90(resize(picture, side), int(rng.integers(4)))[:, :: rng.choice([1, -1])]


def relit(picture: Picture, tint: float, rng: np.random.Generator) -> Picture:
    """As another camera might give it: its own saturation, tone curve, exposure, white balance and noise."""
    grey = picture.mean(axis=2, keepdims=True)
    saturated = (grey + (picture - grey) * float(rng.uniform(0.8, 1.2))).clip(0, 1)
    gains = np.exp(rng.uniform(-0.25, 0.15) + rng.normal(0, tint, 3)).astype(np.float32)
    noise = rng.standard_normal(picture.shape, np.float32) * float(max(rng.uniform(-0.02, 0.015), 0))
    return np.asarray((saturated ** float(np.exp(rng.uniform(-0.2, 0.2))) * gains + noise).clip(0, 1))
