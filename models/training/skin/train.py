"""`wetread train skin`: from labelled dermoscopic images to a bundle."""

from collections.abc import Sequence

import torch
from torch import nn

from models.bundle import backbones, registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Concept, Design, Preprocessing, Suitability
from models.data.examples import Example, Loader
from models.data.splits import Splits
from models.nn.resnet import ResidualSizes, resnet_name
from models.nn.vit import DINOV2, Sizes
from models.tasks.skin.augmentation import augment
from models.tasks.skin.labels import FINDING
from models.tasks.skin.options import SkinOptions
from models.training.binary.trainer import BinaryTrainer
from models.training.recipe import Recipe

_FINDING_SHARE = 0.3
"""The share of melanomas among the images that training draws."""
_READ_SHARE = 0.98
"""Lower than for other tasks. With no suitability head, a limit that passes the oddest lesions passes endoscopy too."""


def train(recipe: Recipe[SkinOptions], examples: Sequence[Example], load: Loader) -> Bundle:
    """Train on the examples, and write the bundle."""
    splits = Splits.of(examples)
    trainer = BinaryTrainer(recipe, _design(recipe, splits), splits, load, augment)
    _start_at_the_prior(trainer.served.network)
    trainer.fit(trainer.balanced_loss(_FINDING_SHARE))
    return trainer.finish(_READ_SHARE)


def _design(recipe: Recipe[SkinOptions], splits: Splits) -> Design:
    options = recipe.options
    rank = 8 if options.adapters else None
    sizes: Sizes | ResidualSizes
    if options.network == "vit":
        backbone, sizes = recipe.backbone or DINOV2, Sizes(patch=14, adapted_blocks=6, rank=rank, checked_block=8)
    else:
        backbone, sizes = resnet_name(options.network), ResidualSizes(adapted_stages=2, rank=rank)
    colour = registry.task("skin").colour
    return Design(
        task="skin",
        tag=recipe.tag,
        title="Melanoma in dermoscopy",
        site=Concept(code="39937001", meaning="Skin"),
        backbone=backbones.describe(backbone),
        architecture=sizes.model_dump(),
        preprocessing=Preprocessing(method="square-bicubic-imagenet", side=options.side, colour=colour),
        labels=(FINDING,),
        suitability=Suitability(subject="a dermoscopic image of one lesion", minimum_side=112, maximum_aspect=2),
        training=recipe.record(splits.counts),
    )


@torch.no_grad()
def _start_at_the_prior(network: nn.Module) -> None:
    """Make every first score the share of melanomas. A few hundred small steps would not move the bias that far."""
    *_, last = (layer for layer in network.modules() if isinstance(layer, nn.Linear))
    last.weight.zero_()
    last.bias.fill_(torch.tensor(_FINDING_SHARE).logit())
