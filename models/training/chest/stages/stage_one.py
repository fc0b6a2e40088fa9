"""Stage 1: train the two branches under a plain linear head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models import progress
from models.data.examples import Example, truth
from models.inference import threads
from models.nn.precision import mixed_precision
from models.tasks.chest.augmentation import inside_boxes, standardised, varied
from models.tasks.chest.labels import NODES
from models.tasks.chest.network import ChestNetwork
from models.tasks.chest.options import ChestOptions
from models.training.chest.film_cache import COPIES, FilmCache
from models.training.chest.stages.features import Features
from models.training.chest.stages.losses import disagreement, misplacement
from models.training.loop import Fitter, Schedule

_BATCH = 8


@dataclass(frozen=True)
class StageOne:
    """The loss and the validation of stage 1, for one network and its films."""

    network: ChestNetwork
    cache: FilmCache
    options: ChestOptions

    @property
    def device(self) -> torch.device:
        """The device that the network is on."""
        return self.network.head.bias.device

    def fit(
        self,
        fitter: Fitter,
        name: str,
        schedule: Schedule,
        train: Sequence[Example],
        val: Sequence[Example],
        detail_side: int | None = None,
    ) -> None:
        """Run one phase of training. With `detail_side` it is a coarse phase, at that lower resolution."""
        shift = self._shift_of_small_films(train)

        def loss(examples: Sequence[Example], rng: np.random.Generator) -> Tensor:
            views = [*examples, *examples] if self.options.consistency else examples
            with torch.autocast(self.device.type, enabled=False):
                films, origins = varied(self.cache.films(views, self.device, rng.integers(COPIES, size=len(views))))
                films = standardised(films)
            small = torch.tensor([not self.cache.is_sharp(example) for example in views], device=self.device)
            outputs = self.network.features(films, detail_side)
            with torch.autocast(self.device.type, enabled=False):
                logits = self.network.classify(outputs.branches.float())
            total = functional.binary_cross_entropy_with_logits(
                logits + small[:, None] * shift, torch.tensor(truth(views, NODES)).to(logits)
            )
            if self.options.consistency:
                total = total + self.options.consistency * disagreement(logits)
            if outputs.attention is not None:
                inside = inside_boxes(origins, self.cache.boxes(views, self.device), outputs.attention.shape[-1])
                total = total + self.options.box_weight * misplacement(outputs.attention, inside)
            return total

        fitter.fit(name, schedule, train, loss, lambda: self.features(val, detail_side).mean_auc(self.network))

    def features(self, examples: Sequence[Example], detail_side: int | None = None) -> Features:
        """Return the features of films without augmentation, in the precision that training uses."""

        def branches(start: int) -> Tensor:
            films = standardised(self.cache.films(examples[start : start + _BATCH], self.device))
            with torch.no_grad(), mixed_precision(self.device):
                return self.network.features(films, detail_side).branches.float()

        starts = range(0, len(examples), _BATCH)
        batches = progress.tracked(threads.in_order(branches, starts), "Reading batches of films", len(starts))
        return Features(torch.cat(list(batches)), truth(examples, NODES))

    def prior(self, examples: Sequence[Example]) -> Tensor:
        """Return the logit of each node's prevalence among the examples."""
        counts = torch.tensor(truth(examples, NODES).sum(axis=0), dtype=torch.float32, device=self.device)
        return torch.logit((counts + 1) / (len(examples) + 2))

    def _shift_of_small_films(self, train: Sequence[Example]) -> Tensor:
        """Return how much more common each node is on the small films than on the sharp ones, as a logit.

        The loss adds it to a small film's logits, so the network gains nothing by reading prevalence from blur.
        """
        sharp = [example for example in train if self.cache.is_sharp(example)]
        small = [example for example in train if not self.cache.is_sharp(example)]
        if not (sharp and small):
            return torch.zeros(1, device=self.device)
        return self.prior(small) - self.prior(sharp)
