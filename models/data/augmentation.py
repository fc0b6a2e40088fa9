"""Random changes to a colour picture that has no right way up, for the tasks to combine."""

from io import BytesIO

import numpy as np
from PIL import Image

from models.inference.pictures.preprocessing import Picture, Pixels, resize


def to_pixels(picture: Picture) -> Pixels:
    """The picture with 8 bits for each sample."""
    return np.asarray((picture.clip(0, 1) * 255).round(), np.uint8)


def to_picture(pixels: Pixels) -> Picture:
    """Samples of 8 bits as a picture."""
    return np.asarray(np.divide(pixels, 255, dtype=np.float32))


def cropped(picture: Picture, share: float, rng: np.random.Generator) -> Picture:
    """A part with `share` of the height and of the width, from a random place."""
    height, width = (max(round(share * length), 1) for length in picture.shape[:2])
    top, left = rng.integers(picture.shape[0] - height + 1), rng.integers(picture.shape[1] - width + 1)
    return picture[top : top + height, left : left + width]


def turned(picture: Picture, side: int, least_detail: float, rng: np.random.Generator) -> Picture:
    """The picture as a square of `side` pixels, turned by right angles and mirrored at random.

    One in five is also blurred: it keeps between `least_detail` and all of its resolution.
    """
    if rng.random() < 0.2:
        picture = resize(picture, round(side * rng.uniform(least_detail, 1)))
    return np.rot90(resize(picture, side), int(rng.integers(4)))[:, :: rng.choice([1, -1])]


def relit(picture: Picture, tint: float, rng: np.random.Generator) -> Picture:
    """The picture as another camera might give it: other saturation, tone curve, exposure, white balance and noise."""
    grey = picture.mean(axis=2, keepdims=True)
    saturated = (grey + (picture - grey) * float(rng.uniform(0.8, 1.2))).clip(0, 1)
    gains = np.exp(rng.uniform(-0.25, 0.15) + rng.normal(0, tint, 3)).astype(np.float32)
    noise = rng.standard_normal(picture.shape, np.float32) * float(max(rng.uniform(-0.02, 0.015), 0))
    return np.asarray((saturated ** float(np.exp(rng.uniform(-0.2, 0.2))) * gains + noise).clip(0, 1))


def compressed(picture: Picture, codec: str, quality: int) -> Picture:
    """The picture after lossy compression with one of Pillow's codecs, such as JPEG or WebP."""
    stream = BytesIO()
    Image.fromarray(to_pixels(picture)).save(stream, codec, quality=quality, method=0)
    with Image.open(stream) as image:
        return to_picture(np.asarray(image))


def recoded(picture: Picture, rng: np.random.Generator) -> Picture:
    """The picture as it is or, half of the time, as a JPEG or WebP of random quality.

    A network that is trained on one codec learns its artefacts, and scores other files differently.
    """
    if rng.random() < 0.5:
        return picture
    return compressed(picture, str(rng.choice(["JPEG", "WebP"])), int(rng.integers(55, 96)))
