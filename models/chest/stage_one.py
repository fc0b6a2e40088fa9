"""Stage 1: train the two branches under a plain linear head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.chest.augmentation import augment
from models.chest.features import Features
from models.chest.labels import NODES
from models.chest.network import ChestNetwork
from models.data.examples import Example, Loader, truth
from models.fitting import Fitter, Schedule
from models.manifest import Preprocessing
from models.networks import as_batch
from models.preprocessing import resize

_BATCH = 24
COARSE = 128
"""The resolution to which a coarse phase lowers every film, so that sharpness says nothing of disease."""


@dataclass(frozen=True)
class StageOne:
    network: ChestNetwork
    load: Loader
    how: Preprocessing
    device: torch.device

    def fit(
        self,
        fitter: Fitter,
        schedule: Schedule,
        train: Sequence[Example],
        val: Sequence[Example],
        detail_side: int | None = None,
    ) -> None:
        """`detail_side` makes it a coarse phase, whose films need fewer tokens."""

        def loss(examples: Sequence[Example], rng: np.random.Generator) -> Tensor:
            films, side = [], self.how.side
            for example in examples:
                lowered = int(rng.integers(COARSE, side + 1)) if rng.random() < 0.25 else side
                films.append(augment(self.load(example.file), side, COARSE if detail_side else lowered, rng))
            logits = self.network(as_batch(films, self.how, self.device), detail_side)
            return functional.binary_cross_entropy_with_logits(logits, torch.tensor(truth(examples, NODES)).to(logits))

        def validate() -> float:
            return self.features(val, detail_side).mean_auc(self.network)

        fitter.fit(f"stage 1, {'coarse' if detail_side else 'sharp'}", schedule, train, loss, validate)

    @torch.no_grad()
    def features(
        self, examples: Sequence[Example], detail_side: int | None = None, lower_some: bool = False
    ) -> Features:
        """Of unaltered films. `lower_some` gives every fourth a low resolution."""
        branches = []
        for start in range(0, len(examples), _BATCH):
            pictures = [self.load(example.file) for example in examples[start : start + _BATCH]]
            if lower_some:
                pictures[::4] = [resize(picture, COARSE) for picture in pictures[::4]]
            branches.append(self.network.features(as_batch(pictures, self.how, self.device), detail_side)[0])
        return Features(torch.cat(branches), truth(examples, NODES))
