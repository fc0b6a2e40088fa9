"""Fitting the check of the pixels, on training films as they are and as they must not be.

Distance alone cannot tell a lateral from a poor frontal. The way that all the spoiled films go together can.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from models.chest.serving import Served
from models.chest.stage_one import COARSE
from models.data.examples import Example, Loader, by_source
from models.manifest import Preprocessing
from models.networks import as_batch
from models.preprocessing import Picture, resize

_FILMS = 1200
_BATCH = 16
_SPOILED_DISTANCE = 2500
"""A typical frontal has about 350."""


def _part(length: int, rng: np.random.Generator) -> int:
    return round(length * rng.uniform(0.42, 0.6))


def _one_lung(film: Picture, rng: np.random.Generator) -> Picture:
    columns = _part(film.shape[1], rng)
    return film[:, :columns] if rng.random() < 0.5 else film[:, -columns:]


def _middle(film: Picture, rng: np.random.Generator) -> Picture:
    rows, columns = (_part(length, rng) for length in film.shape)
    return film[rng.integers(film.shape[0] - rows) :, rng.integers(film.shape[1] - columns) :][:rows, :columns]


_SPOILS: tuple[tuple[Callable[[Picture, np.random.Generator], Picture], int], ...] = (
    (_one_lung, 160),
    (lambda film, rng: _one_lung(film.T, rng).T, 40),
    (_middle, 40),
    (lambda film, rng: np.rot90(film, int(rng.integers(1, 4))), 80),
    (lambda film, _: 1 - film, 40),
)
"""Each with its number of films. Mirroring is not among them, since a heart can be on the right."""


@torch.no_grad()
def fit_check(served: Served, train: Sequence[Example], load: Loader, how: Preprocessing, seed: int) -> None:
    rng, device = np.random.default_rng(seed), served.distance.means.device

    def layouts(films: Iterable[Picture]) -> Tensor:
        rest, parts = iter(films), []
        while batch := list(islice(rest, _BATCH)):
            parts.append(served.network.layouts(as_batch(batch, how, device)))
        return torch.cat(parts)

    def sample(count: int) -> Iterable[Picture]:
        """Evenly from each source. Every fourth film is given a low resolution."""
        sources = by_source(train, "train")
        for source in sources:
            for number, index in enumerate(rng.permutation(len(source))[: count // len(sources) + 1]):
                film = load(source[index].file)
                yield film if number % 4 else resize(film, COARSE)

    served.distance.fit(layouts(sample(_FILMS)))
    spoiled = [layouts(spoil(film, rng) for film in sample(count)) for spoil, count in _SPOILS]
    served.distance.fit_ways([torch.cat(spoiled), *spoiled], _SPOILED_DISTANCE)
