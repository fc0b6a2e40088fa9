"""Training films, decoded once and kept on disk at the network's size, each also as two lossy codecs leave it.

Decoding and encoding take longer than a training step on a GPU, and would be repeated in every epoch.
"""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file, save_file
from torch import Tensor

from models.bundle.manifest import Preprocessing
from models.data.examples import Example, Loader
from models.inference import threads
from models.inference.pictures.preprocessing import frame_of, resize
from models.tasks.chest.labels import NODES

log = logging.getLogger(__name__)

_CODECS = {"JPEG": (45, 95), "WEBP": (40, 90)}
"""With the range of their quality."""
COPIES = 1 + len(_CODECS)


@dataclass(frozen=True)
class Film:
    """A film without its borders, as a square that is no larger than it was or than the network takes."""

    pixels: NDArray[np.uint8]
    boxes: NDArray[np.float32]
    """Nodes x left, top, right and bottom, from 0 to 1. NaN where a finding has no box."""

    @classmethod
    def of(cls, example: Example, load: Loader, how: Preprocessing) -> "Film":
        picture = load(example.file)
        rows, columns = frame_of(picture, how)
        inner = picture[rows, columns]
        boxes = np.full((len(NODES), 4), np.nan, np.float32)
        for box in example.boxes:
            if box.label in NODES:
                corners = np.subtract((box.left, box.top, box.right, box.bottom), (columns.start, rows.start) * 2)
                boxes[NODES.index(box.label)] = corners / (inner.shape[::-1] * 2)
        return cls(_as_bytes(resize(inner, min(how.side, max(picture.shape))) * 255), boxes)


class FilmCache:
    def __init__(self, folder: Path, examples: Sequence[Example], side: int, film_of: Callable[[Example], Film]):
        """Films that `folder` holds from an earlier run on the same examples are not decoded again."""
        names = repr([side, *((example.source, example.image, example.boxes) for example in examples)])
        stem = folder / f"films-{hashlib.sha256(names.encode()).hexdigest()[:16]}"
        pixels, facts = stem.with_suffix(".npy"), stem.with_suffix(".safetensors")
        if not facts.exists():
            log.info("decoding %d films", len(examples))
            _write(pixels, facts, examples, side, film_of)
        self._rows = {example: row for row, example in enumerate(examples)}
        self._pixels, self._facts = np.load(pixels, mmap_mode="r"), load_file(facts)

    def is_sharp(self, example: Example) -> bool:
        """Whether the film has as many pixels as the network takes."""
        return bool(self._facts["sides"][self._rows[example]] == self._pixels.shape[-1])

    def films(self, examples: Sequence[Example], device: torch.device, copies: NDArray[np.integer] | int = 0) -> Tensor:
        """Films x 1 x side x side, from 0 to 1. Copy 0 has been through no codec."""
        chosen = self._pixels[[self._rows[example] for example in examples], copies]
        return torch.from_numpy(chosen).to(device)[:, None] / 255

    def boxes(self, examples: Sequence[Example], device: torch.device) -> Tensor:
        return torch.from_numpy(self._facts["boxes"][[self._rows[example] for example in examples]]).to(device)


def _write(
    pixels: Path, facts: Path, examples: Sequence[Example], side: int, film_of: Callable[[Example], Film]
) -> None:
    pixels.parent.mkdir(parents=True, exist_ok=True)
    table = np.lib.format.open_memmap(pixels, "w+", np.uint8, (len(examples), COPIES, side, side))

    def keep(row: int) -> tuple[int, NDArray[np.float32]]:
        film, rng = film_of(examples[row]), np.random.default_rng(row)
        lossy = [through_codec(film.pixels, codec, int(rng.integers(*quality))) for codec, quality in _CODECS.items()]
        table[row] = [_as_bytes(resize(copy.astype(np.float32), side)) for copy in (film.pixels, *lossy)]
        return len(film.pixels), film.boxes

    sides, boxes = zip(*threads.in_order(keep, range(len(examples))), strict=True)
    table.flush()
    save_file({"sides": np.array(sides), "boxes": np.stack(boxes)}, facts)  # Last, so it marks a whole cache.


def through_codec(pixels: NDArray[np.uint8], codec: str, quality: int) -> NDArray[np.uint8]:
    Image.fromarray(pixels).save(stream := BytesIO(), codec, quality=quality)
    return np.asarray(Image.open(stream).convert("L"))


def _as_bytes(shades: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.asarray(shades.round().clip(0, 255), np.uint8)
