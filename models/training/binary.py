"""From labelled images to a bundle, for a task with one finding."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.bundle import backbones, registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Design
from models.data.examples import Example, Loader, truth
from models.data.splits import Splits
from models.evaluation.metrics import aucs
from models.inference.pictures.preprocessing import Picture
from models.inference.runtime.networks import as_batch, choose_device
from models.inference.suitability import MAX_FITTED, TaughtDistance
from models.tasks.binary.options import CommonOptions
from models.tasks.binary.serving import Served
from models.training.export import Limit, pack
from models.training.loop import Fitter, Loss, Schedule
from models.training.recipe import Recipe

log = logging.getLogger(__name__)

Augment = Callable[[Picture, int, np.random.Generator], Picture]


@dataclass
class BinaryTrainer:
    recipe: Recipe[Any]
    design: Design
    splits: Splits
    load: Loader
    augment: Augment

    def __post_init__(self) -> None:
        self.options: CommonOptions = self.recipe.options
        self.device = choose_device(self.recipe.device)
        torch.manual_seed(self.recipe.seed)
        build = registry.task(self.design.task).module("serving").build
        self.served: Served = build(self.design, backbones.verified(self.design.backbone)).to(self.device)

    def batch(self, examples: Sequence[Example], rng: np.random.Generator | None = None) -> Tensor:
        """Varied, if there is an `rng`."""
        how, pictures = self.design.preprocessing, (self.load(example.file) for example in examples)
        return as_batch([self.augment(one, how.side, rng) if rng else one for one in pictures], how, self.device)

    def batches(self, examples: Sequence[Example], rng: np.random.Generator | None = None) -> Iterator[Tensor]:
        for start in range(0, len(examples), self.options.batch):
            yield self.batch(examples[start : start + self.options.batch], rng)

    def cross_entropy(self, logits: Tensor, examples: Sequence[Example]) -> Tensor:
        """A crop may miss the lesion that its image is labelled for, so no target is certain."""
        targets = torch.tensor(truth(examples, [self.design.labels[0].name])).to(logits)
        return functional.binary_cross_entropy_with_logits(logits, 0.02 + 0.96 * targets)

    def validate(self) -> float:
        logits = torch.cat([self.served.network.outputs(batch) for batch in self.batches(self.splits.val)])
        return float(aucs(truth(self.splits.val, [self.design.labels[0].name]), logits.cpu().numpy())[0])

    def fit(self, loss: Loss | None = None, validate: Callable[[], float] | None = None) -> None:
        def plain(examples: Sequence[Example], rng: np.random.Generator) -> Tensor:
            return self.cross_entropy(self.served.network.outputs(self.batch(examples, rng)), examples)

        design, options = self.design, self.options
        history = f"{design.backbone} {design.architecture} {options.model_dump(exclude={'sensitivity', 'unsuitable'})}"
        fitter = Fitter(self.served.network, self.recipe.seed, self.recipe.checkpoint_dir, history)
        schedule = Schedule(options.epochs, options.learning_rate, options.batch, options.annealed)
        fitter.fit(design.task, schedule, self.splits.train, loss or plain, validate or self.validate)

    @torch.no_grad()
    def finish(self, read_share: float = Limit.share, unsuitable: Sequence[Traversable] = ()) -> Bundle:
        log.info("fitting the suitability check")
        sample = self.splits.train[:: len(self.splits.train) // MAX_FITTED + 1]
        varied, distance = self.batches(sample, np.random.default_rng(self.recipe.seed)), self.served.distance
        distance.fit(torch.cat([self.served.layouts(batch) for batch in varied]))
        if unsuitable and isinstance(distance, TaughtDistance):
            singly = (as_batch([self.load(file)], self.design.preprocessing, self.device) for file in unsuitable)
            layouts = torch.cat(list(map(self.served.layouts, singly)))
            distance.fit_ways([layouts], 2 * distance(layouts).mean().item())
        return pack(
            self.served,
            self.design,
            self.splits,
            self.load,
            self.recipe.out,
            self.options.sensitivity,
            Limit(read_share),
        )
