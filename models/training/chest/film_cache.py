"""A disk cache of the training films, decoded and resized, each also with the artefacts of two lossy codecs.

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

from models import progress
from models.bundle.manifest import Preprocessing
from models.data.examples import Example, Loader
from models.inference import threads
from models.inference.pictures.preprocessing import crop_of, resize
from models.tasks.chest.labels import NODES

log = logging.getLogger(__name__)

_CODECS = {"JPEG": (45, 95), "WEBP": (40, 90)}
"""The lossy codecs, each with the range from which its quality is drawn."""
COPIES = 1 + len(_CODECS)
"""The number of versions of each film: the plain one, and one for each codec."""


@dataclass(frozen=True)
class Film:
    """A training film, cut to its borders and stretched to a square.

    The square is no larger than the original or than the network's input.
    """

    pixels: NDArray[np.uint8]
    boxes: NDArray[np.float32]
    """For each node its box's left, top, right and bottom, from 0 to 1. NaN if it has no box."""

    @classmethod
    def of(cls, example: Example, load: Loader, how: Preprocessing) -> "Film":
        """Load an example's film, and move its boxes to match the crop."""
        picture = load(example.file)
        rows, columns = crop_of(picture, how)
        inner = picture[rows, columns]
        height, width = inner.shape
        origin = (columns.start, rows.start, columns.start, rows.start)
        boxes = np.full((len(NODES), 4), np.nan, np.float32)
        for box in example.boxes:
            if box.label in NODES:
                corners = np.subtract((box.left, box.top, box.right, box.bottom), origin)
                boxes[NODES.index(box.label)] = corners / (width, height, width, height)
        return cls(_as_bytes(resize(inner, min(how.side, max(picture.shape))) * 255), boxes)


class FilmCache:
    """The films of a training run, in one memory-mapped file."""

    def __init__(self, folder: Path, examples: Sequence[Example], side: int, film_of: Callable[[Example], Film]):
        """Fill the cache, unless `folder` holds one from an earlier run on the same examples."""
        names = repr([side, *((example.source, example.image, example.boxes) for example in examples)])
        stem = folder / f"films-{hashlib.sha256(names.encode()).hexdigest()[:16]}"
        pixels, facts = stem.with_suffix(".npy"), stem.with_suffix(".safetensors")
        if not facts.exists():
            log.info("decoding %d films", len(examples))
            _write(pixels, facts, examples, side, film_of)
        self._rows = {example: row for row, example in enumerate(examples)}
        self._pixels, self._facts = np.load(pixels, mmap_mode="r"), load_file(facts)

    def is_sharp(self, example: Example) -> bool:
        """Whether the film is sharp, which means that its original is at least as large as the network's input."""
        return bool(self._facts["sides"][self._rows[example]] == self._pixels.shape[-1])

    def films(self, examples: Sequence[Example], device: torch.device, copies: NDArray[np.integer] | int = 0) -> Tensor:
        """Return films x 1 x side x side, from 0 to 1. `copies` chooses each one's version, and 0 is the plain one."""
        chosen = self._pixels[[self._rows[example] for example in examples], copies]
        return torch.from_numpy(chosen).to(device)[:, None] / 255

    def boxes(self, examples: Sequence[Example], device: torch.device) -> Tensor:
        """Return the films' boxes, as films x nodes x 4."""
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

    kept = threads.in_order(keep, range(len(examples)))
    sides, boxes = zip(*progress.tracked(kept, "Decoding films", len(examples)), strict=True)
    table.flush()
    save_file({"sides": np.array(sides), "boxes": np.stack(boxes)}, facts)  # Written last: it marks a full cache.


def through_codec(pixels: NDArray[np.uint8], codec: str, quality: int) -> NDArray[np.uint8]:
    """Compress and decompress a grey image."""
    stream = BytesIO()
    Image.fromarray(pixels).save(stream, codec, quality=quality)
    return np.asarray(Image.open(stream).convert("L"))


def _as_bytes(shades: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.asarray(shades.round().clip(0, 255), np.uint8)
