"""From labelled images to a bundle, for a task with one finding."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models import progress
from models.bundle import backbones, registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Design
from models.data.examples import Example, Loader, truth
from models.data.splits import Splits
from models.evaluation.metrics import aucs
from models.inference.pictures.preprocessing import Picture
from models.inference.runtime.devices import choose_device
from models.inference.runtime.networks import as_batch
from models.nn.precision import mixed_precision
from models.tasks.binary.options import AFTER_TRAINING, BinaryOptions
from models.tasks.binary.serving import ServedBinary
from models.training.binary.other_images import names_of, read_other_images
from models.training.binary.picture_cache import PictureCache
from models.training.binary.sampling import BalancedSampler
from models.training.export import Limit, pack
from models.training.loop import Fitter, Loss, Schedule
from models.training.recipe import Recipe
from models.training.regression import regress

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_CACHED_SIDES = 1.5
"""Large images are cached at so many times the network's side, which leaves room to crop."""
_SUITABLE_IMAGES, _UNSUITABLE_IMAGES = 800, 200
"""The most images that the suitability check is fitted on: of the task's own, and of each unsuitable kind."""
_READ_SHARE_WITH_HEAD = 0.998
"""The share of the validation images within the limit on distance, where a head keeps other images out."""


@dataclass
class BinaryTrainer:
    """Trains a network, fits its suitability check and writes the bundle. Each task says how its images are varied."""

    recipe: Recipe[Any]
    design: Design
    splits: Splits
    load: Loader
    augment: Callable[[Picture, int, np.random.Generator], Picture]
    """Gives a randomly changed square of the given side."""
    compose: Callable[[Example, np.random.Generator], Picture] | None = None
    """Gives a random picture with an example's label, where that is not simply its image."""

    def __post_init__(self) -> None:
        self.options: BinaryOptions = self.recipe.options
        self.device = choose_device(self.recipe.device)
        self._unsuitable = read_other_images(self.options.unsuitable)
        self.design = self._with_unsuitable_kinds(self.design)
        cached_side = round(_CACHED_SIDES * self.options.side)
        self._load_small = PictureCache(self.recipe.checkpoint_dir / "pictures", cached_side, self.load)
        torch.manual_seed(self.recipe.seed)
        build = registry.task(self.design.task).module("serving").build
        self.served: ServedBinary = build(self.design, backbones.verified(self.design.backbone)).to(self.device)

    def varied(self, example: Example, rng: np.random.Generator) -> Picture:
        """A randomly changed picture with the example's label."""
        picture = self.compose(example, rng) if self.compose else self._load_small(example.file)
        return self.augment(picture, self.options.side, rng)

    def batch(self, pictures: Iterable[Picture]) -> Tensor:
        """The pictures as the network's input."""
        return as_batch(list(pictures), self.design.preprocessing, self.device)

    def cross_entropy(self, logits: Tensor, examples: Sequence[Example]) -> Tensor:
        """The loss, with smoothed targets. A crop may miss the lesion that its image is labelled for."""
        targets = torch.tensor(truth(examples, [self.design.labels[0].name])).to(logits)
        return functional.binary_cross_entropy_with_logits(logits, 0.02 + 0.96 * targets)

    def balanced_loss(self, finding_share: float) -> Loss:
        """The cross-entropy on batches in which that share of the images, on average, has the finding."""
        sampler = BalancedSampler(self.splits.train, finding_share)

        def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
            examples = sampler.draw(len(batch), rng)
            images = self.batch(self.varied(example, rng) for example in examples)
            return self.cross_entropy(self.served.network.outputs(images), examples)

        return loss

    def validate(self) -> float:
        """The AUC on the validation images."""
        logits = self._in_batches(self.served.network.outputs, (self._load_small(one.file) for one in self.splits.val))
        return float(aucs(truth(self.splits.val, [self.design.labels[0].name]), logits.cpu().numpy())[0])

    def fit(self, loss: Loss, validate: Callable[[], float] | None = None) -> None:
        """Train the network, or go on from a checkpoint."""
        design, options = self.design, self.options
        history = f"{design.backbone} {design.architecture} {options.model_dump(exclude=AFTER_TRAINING)}"
        fitter = Fitter(self.served.network, self.recipe.seed, self.recipe.checkpoint_dir, history)
        schedule = Schedule(options.epochs, options.learning_rate, options.batch, options.annealed)
        fitter.fit(design.task, schedule, self.splits.train, loss, validate or self.validate)

    def finish(self, read_share: float = Limit.share) -> Bundle:
        """Fit the suitability check and write the bundle.

        With no suitability head, the limit on distance is set so that `read_share` of the validation images pass.
        """
        log.info("fitting the suitability check")
        self._fit_suitability_check()
        limit = Limit(_READ_SHARE_WITH_HEAD if self._unsuitable else read_share)
        aim, listed = self.options.sensitivity, self.options.listed_sensitivity
        return pack(self.served, self.design, self.splits, self.load, self.recipe.out, aim, limit, listed)

    def _with_unsuitable_kinds(self, design: Design) -> Design:
        kinds = tuple(source.words for source in self._unsuitable)
        recipe = design.training.recipe | {"unsuitable": names_of(self._unsuitable)}
        changes = {
            "suitability": design.suitability.model_copy(update={"unsuitable": kinds}),
            "training": design.training.model_copy(update={"recipe": recipe}),
        }
        return design.model_copy(update=changes)

    @torch.no_grad()
    def _fit_suitability_check(self) -> None:
        """Every image is seen as it is and varied, so that the head cannot tell the kinds apart by the variation."""
        served, rng = self.served, np.random.default_rng(self.recipe.seed)
        examples = _some(self.splits.train, _SUITABLE_IMAGES, rng)
        plain = self._in_batches(served.layouts, (self._load_small(example.file) for example in examples))
        varied = self._in_batches(served.layouts, (self.varied(example, rng) for example in examples))
        suitable = torch.cat([plain, varied])
        served.distance.fit(suitable)
        if served.suitability is None:
            return
        for kind, source in enumerate(self._unsuitable):
            unsuitable = self._unsuitable_layouts(_some(source.files, _UNSUITABLE_IMAGES, rng), rng)
            features = served.centred(torch.cat([suitable, unsuitable])).cpu().numpy()
            row = torch.tensor(regress(features, np.arange(len(features)) >= len(suitable))["True"])
            served.suitability.weight[kind] = row[:-1]
            served.suitability.bias[kind] = row[-1]

    def _unsuitable_layouts(self, files: Sequence[Traversable], rng: np.random.Generator) -> Tensor:
        varied = (self.augment(self._load_small(file), self.options.side, rng) for file in files)
        parts = (map(self._load_small, files), varied)
        return torch.cat([self._in_batches(self.served.layouts, pictures) for pictures in parts])

    def _in_batches(self, step: Callable[[Tensor], Tensor], pictures: Iterable[Picture]) -> Tensor:
        """What a step of the network gives for each picture, with only one batch of them in memory."""
        outputs, remaining = [], progress.tracked(pictures, "Reading images")
        while some := list(islice(remaining, self.options.batch)):
            with mixed_precision(self.device):
                outputs.append(step(self.batch(some)).float())
        return torch.cat(outputs)


def _some(items: Sequence[Item], count: int, rng: np.random.Generator) -> list[Item]:
    """A random sample of at most `count` items."""
    return [items[index] for index in rng.permutation(len(items))[:count]]
