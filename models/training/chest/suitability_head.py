"""Fitting the chest suitability check: a distance from the training films, and a head that names unsuitable images.

The head is linear, on features from the middle of the trained network. A stronger one would learn which collection an
image came from, which is of no use in another hospital.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from models import progress
from models.bundle.manifest import Preprocessing
from models.data.examples import Example, Loader, by_source
from models.inference import threads
from models.inference.pictures.preprocessing import Picture, crop_of
from models.inference.runtime.networks import as_batch
from models.nn.precision import mixed_precision
from models.tasks.chest.augmentation import standardised, varied
from models.tasks.chest.serving import ServedChest
from models.training.chest.radiographs import KINDS, SPOILS, SUITABLE
from models.training.regression import regress

_FRONTALS = 1000
_OF_A_KIND = (200, 1000)
"""The fewest and the most images of a kind. A small kind is filled up by augmentation, and a large one is sampled."""
_BATCH = 8


@dataclass(frozen=True)
class _Sample:
    """One training image of the head: an example, its kind, and the changes to make to it."""

    example: Example
    kind: str
    varied: bool = False
    mirrored: bool = False
    spoil: Callable[[Picture, np.random.Generator], Picture] | None = None


def taught_kinds(radiographs: Sequence[Example]) -> list[str]:
    """Return the unsuitable kinds that have training images, in the order of the head's outputs."""
    present = {kind for kind, _, _ in SPOILS} | {_kind(one) for one in radiographs if one.split == "train"}
    return [kind for kind in KINDS if kind in present]


@torch.no_grad()
def fit_check(
    served: ServedChest,
    train: Sequence[Example],
    radiographs: Sequence[Example],
    load: Loader,
    how: Preprocessing,
    seed: int,
) -> None:
    """Fit the distance and the suitability head of a trained network, in place."""
    rng, device = np.random.default_rng(seed), served.distance.means.device
    torch.manual_seed(seed)
    samples = list(_samples(train, [one for one in radiographs if one.split == "train"], rng))

    @torch.no_grad()
    def layouts_of(films: Tensor) -> Tensor:
        with mixed_precision(device):
            return served.network.layouts(films.to(device)).float()

    # Augmentation runs in this thread and not in the pool, so that the seed decides its order.
    films = (_film(sample, load, how, rng) for sample in samples)
    batches = (torch.cat(list(islice(films, _BATCH))) for _ in samples[::_BATCH])
    each = threads.in_order(layouts_of, batches)
    layouts = torch.cat(list(progress.tracked(each, "Fitting the suitability check", len(samples[::_BATCH]))))
    suitable = np.array([sample.kind == SUITABLE for sample in samples])
    augmented = np.array([sample.varied for sample in samples])
    served.distance.fit(layouts[suitable & ~augmented])

    features = served.centred(layouts).cpu().numpy()
    kinds = regress(features, np.array([sample.kind for sample in samples]))
    mirror = regress(features[suitable], np.array([sample.mirrored for sample in samples])[suitable])
    rows = [*(kinds[kind] - kinds[SUITABLE] for kind in taught_kinds(radiographs)), mirror["True"]]
    assert served.suitability is not None
    served.suitability.weight.copy_(torch.tensor(np.array(rows)[:, :-1]))
    served.suitability.bias.copy_(torch.tensor(np.array(rows)[:, -1]))


def _kind(radiograph: Example) -> str:
    (kind,) = radiograph.labels
    return kind


def _samples(train: Sequence[Example], radiographs: Sequence[Example], rng: np.random.Generator) -> Iterator[_Sample]:
    """Yield the head's training set: suitable films, the other radiographs, and spoiled films."""

    def some(examples: Sequence[Example], count: int) -> list[Example]:
        return [examples[index] for index in rng.permutation(len(examples))[:count]]

    def by_chance() -> bool:
        return bool(rng.integers(2))

    sources = by_source(train, "train")
    frontals = [example for source in sources for example in some(source, _FRONTALS // len(sources))]
    fewest, most = _OF_A_KIND
    for example in frontals + some([one for one in radiographs if _kind(one) == SUITABLE], most):
        yield _Sample(example, SUITABLE)
        yield _Sample(example, SUITABLE, mirrored=True)
        yield _Sample(example, SUITABLE, varied=True, mirrored=by_chance())
    for kind, count in Counter(_kind(one) for one in radiographs if _kind(one) != SUITABLE).items():
        copies = max(min(fewest // count, 8), 1)
        for example in some([one for one in radiographs if _kind(one) == kind], most):
            yield _Sample(example, kind, mirrored=by_chance())
            for _ in range(copies):
                yield _Sample(example, kind, varied=True, mirrored=by_chance())
    for kind, spoil, count in SPOILS:
        for example in some(frontals, count):
            yield _Sample(example, kind, varied=by_chance(), mirrored=by_chance(), spoil=spoil)


def _film(sample: _Sample, load: Loader, how: Preprocessing, rng: np.random.Generator) -> Tensor:
    picture = load(sample.example.file)
    if sample.spoil:
        picture = sample.spoil(picture[crop_of(picture, how)], rng)
    film = as_batch([picture], how)
    if sample.varied:
        film = standardised(varied(film, mirror=False)[0])
    return film.flip(3) if sample.mirrored else film
