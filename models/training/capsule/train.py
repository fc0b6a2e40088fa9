"""`wetread train capsule`: episodes of a few classes with a few examples each, then a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from models.bundle import backbones, registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Backbone, Concept, Design, Preprocessing, Suitability, SustainedEvent
from models.data.examples import Example, Loader
from models.data.layouts.tables import word
from models.data.splits import Splits
from models.errors import ModelError
from models.inference.runtime.devices import choose_device
from models.inference.runtime.networks import as_batch
from models.nn.resnet import ResidualSizes, Stages, resnet_name
from models.tasks.capsule.augmentation import augment
from models.tasks.capsule.labels import FINDING
from models.tasks.capsule.network import CapsuleArchitecture, Comparison, RelationNetwork, contrast
from models.tasks.capsule.options import MAX_SHOTS, CapsuleOptions
from models.training.binary.other_images import names_of, read_other_images
from models.training.binary.trainer import BinaryTrainer
from models.training.capsule.clusters import Cluster, divide
from models.training.capsule.few_shot import accuracies
from models.training.capsule.other_classes import OtherClasses
from models.training.recipe import Recipe

log = logging.getLogger(__name__)

_EACH = MAX_SHOTS + 1
"""The frames of each class in an episode."""
_SUPPORT_FRAMES = 48
"""The frames from which the support of a trained kind is made."""


def train(recipe: Recipe[CapsuleOptions], examples: Sequence[Example], load: Loader) -> Bundle:
    """Train on the examples, and write the bundle."""
    splits, options = Splits.of(examples), recipe.options
    sources = read_other_images(options.other_classes)
    held_out = [word(name) for name in options.held_out.split(",")] if options.held_out else []
    others = OtherClasses(sources, held_out, round(1.25 * options.side))
    if sources and len(others.trained) < options.ways:
        raise ModelError(f"an episode takes {options.ways} classes, and other_classes gives {len(others.trained)}")

    backbone = backbones.describe(resnet_name(options.network))
    how = Preprocessing(method="square-bicubic-imagenet", side=options.side, colour=registry.task("capsule").colour)
    sizes = ResidualSizes(adapted_stages=2, rank=8 if options.adapters else None)
    kinds = _kinds(recipe, splits, load, Stages(backbone.name, backbones.verified(backbone), 3, sizes), how)
    architecture = CapsuleArchitecture(
        embedding=sizes, attention=options.attention, pooled=options.pooled, kinds=tuple(kind.label for kind in kinds)
    )
    design = _design(recipe, splits, backbone, how, architecture, names_of(sources))
    trainer = BinaryTrainer(recipe, design, splits, load, augment)
    episodes = Episodes(trainer, options, kinds, others)
    trainer.fit(episodes.loss, episodes.validate)
    episodes.set_supports(_SUPPORT_FRAMES)
    if options.pooled:
        chosen = architecture.model_copy(update={"enrols_by": episodes.better_comparison(held_out)})
        trainer.design = trainer.design.model_copy(update={"architecture": chosen.model_dump(mode="json")})
    return trainer.finish()


@dataclass(frozen=True)
class Episodes:
    """Episodic training: each step names frames from a few examples of each of a few classes."""

    trainer: BinaryTrainer
    options: CapsuleOptions
    kinds: Sequence[Cluster]
    others: OtherClasses

    @property
    def network(self) -> RelationNetwork:
        """The network that is trained."""
        return cast(RelationNetwork, self.trainer.served.network)

    def loss(self, _batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        """The loss of one episode of capsule frames and, if there are other classes, of one episode of those.

        Both go through the network together, so that its batch norms learn one set of statistics.
        """
        chosen = [self.kinds[index] for index in rng.permutation(len(self.kinds))[: self.options.ways]]
        examples = [example for kind in chosen for example in _draw(kind, _EACH, rng)]
        pictures = [self.trainer.varied(example, rng) for example in examples]
        if self.others.trained:
            pictures += [augment(one, self.options.side, rng) for one in self.others.episode(len(chosen), _EACH, rng)]
        relations = self._relations(self.trainer.batch(pictures), len(chosen), int(rng.integers(1, _EACH)))
        own_class = torch.arange(len(pictures)) // _EACH % len(chosen)
        loss = functional.mse_loss(relations.sigmoid(), functional.one_hot(own_class).to(relations)) * len(chosen)
        bleeds = [kind.label == FINDING.name for kind in chosen]
        if any(bleeds) and not all(bleeds):
            loss += self.trainer.cross_entropy(contrast(relations[: len(examples)], bleeds), examples)
        return loss + self.options.l2 * sum(tensor.square().sum() for tensor in self.network.relation.parameters())

    def validate(self) -> float:
        """The AUC for bleeding on the validation frames."""
        self.set_supports(_SUPPORT_FRAMES // 4)
        return self.trainer.validate()

    @torch.no_grad()
    def set_supports(self, frames: int) -> None:
        """Make the support of each trained kind from so many of its frames."""
        rng = np.random.default_rng(self.trainer.recipe.seed)
        for support, kind in zip(self.network.supports, self.kinds, strict=True):
            pictures = [self.trainer.varied(example, rng) for example in _draw(kind, frames, rng)]
            support.copy_(self.network.support(self.trainer.batch(pictures)))

    @torch.no_grad()
    def better_comparison(self, held_out: Sequence[str]) -> Comparison:
        """The relation module if it beats the nearest mean on unseen classes, from one example and from five."""
        if len(held_out) < 2:
            return "nearest_mean"
        classes = [self.network.maps(self.trainer.batch(self.others.pictures(name))) for name in held_out]
        wins = []
        for shots in (1, MAX_SHOTS):
            relation, mean = accuracies(self.network, classes, shots).mean(axis=0)
            log.info("held-out classes, %d-shot: relation module %.3f, nearest mean %.3f", shots, relation, mean)
            wins.append(relation > mean)
        return "relation" if all(wins) else "nearest_mean"

    def _relations(self, frames: Tensor, ways: int, shots: int) -> Tensor:
        """Logits, as frames x the classes of each frame's episode.

        Every frame is a query, and the next few of each class are its examples, so none is embedded twice.
        """
        maps = self.network.maps(frames)
        singles = self.network.single_supports(maps).unflatten(0, (-1, ways, _EACH))
        following = torch.stack([singles.roll(-shot, dims=2) for shot in range(1, shots + 1)]).mean(dim=0)
        by_position = following.transpose(1, 2)  # Episodes x positions in a class x classes.
        supports = torch.stack([by_position] * ways, dim=1).flatten(0, 2)
        return self.network.relate(maps, supports).float()


def _kinds(
    recipe: Recipe[CapsuleOptions], splits: Splits, load: Loader, pretrained: Stages, how: Preprocessing
) -> list[Cluster]:
    """The training frames, divided into kinds that look alike to the pretrained network."""
    device = choose_device(recipe.device)
    pretrained.to(device).eval()

    @torch.no_grad()
    def embed(batch: Sequence[Example]) -> NDArray[np.float32]:
        *_, maps = pretrained(as_batch([load(example.file) for example in batch], how, device))
        return functional.normalize(maps.mean((2, 3))).cpu().numpy()

    kinds = divide(splits.train, embed, recipe.options.kinds, recipe.seed)
    log.info("kinds of frames: %s", ", ".join(f"{len(kind.examples)} {kind.label}" for kind in kinds))
    return kinds


def _design(
    recipe: Recipe[CapsuleOptions],
    splits: Splits,
    backbone: Backbone,
    how: Preprocessing,
    architecture: CapsuleArchitecture,
    other_classes: str | None,
) -> Design:
    training = recipe.record(splits.counts)
    return Design(
        task="capsule",
        tag=recipe.tag,
        title="Capsule endoscopy",
        site=Concept(code="122865005", meaning="Gastrointestinal tract"),
        backbone=backbone,
        architecture=architecture.model_dump(mode="json"),
        preprocessing=how,
        reads="frames",
        study_rule=SustainedEvent(extent=5),
        labels=(FINDING,),
        suitability=Suitability(subject="a frame of capsule endoscopy", minimum_side=96, maximum_aspect=1.5),
        training=training.model_copy(update={"recipe": training.recipe | {"other_classes": other_classes}}),
    )


def _draw(kind: Cluster, count: int, rng: np.random.Generator) -> list[Example]:
    """So many frames of a kind. One comes twice only if the kind has too few."""
    return [kind.examples[index] for index in np.resize(rng.permutation(len(kind.examples)), count).tolist()]
