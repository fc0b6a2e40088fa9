"""`wetread train capsule`: episodes of a few kinds of frames with a few examples each, then a bundle."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from models.bundle import backbones
from models.bundle.folders import Bundle
from models.bundle.manifest import Concept, Design, Preprocessing, Suitability
from models.data.examples import Example, Loader
from models.data.splits import Splits
from models.inference.runtime.networks import as_batch, choose_device
from models.nn.resnet import ResidualSizes, Stages, resnet_name
from models.tasks.capsule.augmentation import augment
from models.tasks.capsule.labels import FINDING
from models.tasks.capsule.network import Architecture, RelationNetwork, contrast
from models.tasks.capsule.options import MAX_SHOTS, Options
from models.training.binary import BinaryTrainer
from models.training.capsule.clusters import Cluster, divide
from models.training.recipe import Recipe

log = logging.getLogger(__name__)

_SUPPORT_FRAMES = 48


def train(recipe: Recipe[Options], examples: Sequence[Example], load: Loader) -> Bundle:
    splits, options = Splits.of(examples), recipe.options
    backbone = backbones.describe(resnet_name(options.network))
    how = Preprocessing(method="square-bicubic-imagenet", side=options.side, colour=True)
    sizes = ResidualSizes(adapted_stages=2, rank=8 if options.adapters else None)
    device = choose_device(recipe.device)
    pretrained = Stages(backbone.name, backbones.verified(backbone), 3, sizes).to(device).eval()

    @torch.no_grad()
    def embed(batch: Sequence[Example]) -> NDArray[np.float32]:
        *_, maps = pretrained(as_batch([load(example.file) for example in batch], how, device))
        return functional.normalize(maps.mean((2, 3))).cpu().numpy()

    kinds = divide(splits.train, embed, options.kinds, recipe.seed)
    log.info("kinds of frames: %s", ", ".join(f"{len(kind.examples)} {kind.label}" for kind in kinds))
    architecture = Architecture(embedding=sizes, attention=options.attention, kinds=tuple(one.label for one in kinds))
    design = Design(
        task="capsule",
        tag=recipe.tag,
        title="Capsule endoscopy",
        site=Concept(code="122865005", meaning="Gastrointestinal tract"),
        backbone=backbone,
        architecture=architecture.model_dump(mode="json"),
        preprocessing=how,
        labels=(FINDING,),
        suitability=Suitability(subject="a frame of capsule endoscopy", minimum_side=96, maximum_aspect=1.5),
        training=recipe.record(splits.counts),
    )
    lessons = BinaryTrainer(recipe, design, splits, load, augment)

    def validate() -> float:
        _set_supports(lessons, kinds, _SUPPORT_FRAMES // 4)
        return lessons.validate()

    lessons.fit(partial(_episode, lessons, options, kinds), validate)
    _set_supports(lessons, kinds, _SUPPORT_FRAMES)
    return lessons.finish()


def _episode(
    lessons: BinaryTrainer, options: Options, kinds: Sequence[Cluster], _: Sequence[Example], rng: np.random.Generator
) -> Tensor:
    """Every frame is a query, and the next few of each kind are its examples, so none is embedded twice."""
    network, each = cast(RelationNetwork, lessons.served.network), MAX_SHOTS + 1
    chosen = [kinds[index] for index in rng.permutation(len(kinds))[: options.ways]]
    examples = [example for kind in chosen for example in _draw(kind, each, rng)]
    maps = network.embedding(lessons.batch(examples, rng))[-1]
    singles = network.relation.support(maps).unflatten(0, (len(chosen), each))
    shots = range(1, int(rng.integers(1, each)) + 1)
    supports = torch.stack([singles.roll(-shot, dims=1) for shot in shots]).mean(dim=0).transpose(0, 1)
    relations = network.relation(maps, supports.repeat(len(chosen), 1, 1, 1, 1)).float()
    same = torch.eye(len(chosen)).repeat_interleave(each, dim=0).to(relations)
    loss = functional.mse_loss(relations.sigmoid(), same) * len(chosen)
    if len(set(bleeds := [kind.label == FINDING.name for kind in chosen])) == 2:
        loss += lessons.cross_entropy(contrast(relations, bleeds), examples)
    return loss + options.l2 * sum(tensor.square().sum() for tensor in network.relation.parameters())


@torch.no_grad()
def _set_supports(lessons: BinaryTrainer, kinds: Sequence[Cluster], frames: int) -> None:
    network, rng = cast(RelationNetwork, lessons.served.network), np.random.default_rng(lessons.recipe.seed)
    for support, kind in zip(network.supports, kinds, strict=True):
        support.copy_(network.support(lessons.batch(_draw(kind, frames, rng), rng)))


def _draw(kind: Cluster, count: int, rng: np.random.Generator) -> list[Example]:
    return [kind.examples[index] for index in np.resize(rng.permutation(len(kind.examples)), count).tolist()]
