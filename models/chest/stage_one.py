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
from models.preprocessing import resize
from models.reader import as_batch
from models.suitability import MAX_FITTED

BATCH = 24
COARSE = 128
"""The resolution to which a coarse phase lowers every film, so that sharpness says nothing of disease."""


@dataclass(frozen=True)
class StageOne:
    network: ChestNetwork
    load: Loader
    side: int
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
            films = []
            for example in examples:
                lowered = int(rng.integers(COARSE, self.side)) if rng.random() < 0.25 else self.side
                films.append(augment(self.load(example.file), self.side, COARSE if detail_side else lowered, rng))
            logits = self.network(as_batch(films, self.side, self.device), detail_side)
            return functional.binary_cross_entropy_with_logits(logits, torch.tensor(truth(examples, NODES)).to(logits))

        def validate() -> float:
            return self.features(val, detail_side)[0].mean_auc(self.network)

        fitter.fit(f"stage 1, {'coarse' if detail_side else 'sharp'}", schedule, train, loss, validate)

    @torch.no_grad()
    def features(
        self, examples: Sequence[Example], detail_side: int | None = None, lower_some: bool = False
    ) -> tuple[Features, Tensor]:
        """Of unaltered films, with the layouts of a sample. `lower_some` gives every fourth a low resolution."""
        branches, layouts = [], []
        stride = len(examples) // MAX_FITTED + 1
        for number, start in enumerate(range(0, len(examples), BATCH)):
            pictures = [self.load(example.file) for example in examples[start : start + BATCH]]
            if lower_some:
                pictures[::4] = [resize(picture, COARSE) for picture in pictures[::4]]
            outputs, cells = self.network.features(as_batch(pictures, self.side, self.device), detail_side)
            branches.append(outputs)
            if number % stride == 0:
                layouts.append(cells)
        return Features(torch.cat(branches), truth(examples, NODES)), torch.cat(layouts)
