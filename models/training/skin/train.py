"""`wetread train skin`: from labelled dermoscopic images to a bundle."""

from collections.abc import Sequence

import torch
from torch import nn

from models.bundle import backbones
from models.bundle.folders import Bundle
from models.bundle.manifest import Concept, Design, Preprocessing, Suitability
from models.data.examples import Example, Loader, truth
from models.data.layouts.entries import images
from models.data.splits import Splits
from models.errors import ModelError
from models.inference.suitability import MAX_FITTED
from models.nn.resnet import ResidualSizes, resnet_name
from models.nn.vit import DINOV2, Sizes
from models.tasks.skin.augmentation import augment
from models.tasks.skin.labels import FINDING
from models.tasks.skin.options import Options
from models.training.binary import BinaryTrainer
from models.training.recipe import Recipe

_READ_SHARE = 0.98
"""Lower than for other tasks: a limit that lets the oddest images through lets endoscopy through too."""


def train(recipe: Recipe[Options], examples: Sequence[Example], load: Loader) -> Bundle:
    splits, options = Splits.of(examples), recipe.options
    vit, rank = options.network == "vit", 8 if options.adapters else None
    sizes = (
        Sizes(patch=14, adapted_blocks=6, rank=rank, checked_block=8)
        if vit
        else ResidualSizes(adapted_stages=2, rank=rank)
    )
    design = Design(
        task="skin",
        tag=recipe.tag,
        title="Melanoma in dermoscopy",
        site=Concept(code="39937001", meaning="Skin"),
        backbone=backbones.describe(DINOV2 if vit else resnet_name(options.network)),
        architecture=sizes.model_dump(),
        preprocessing=Preprocessing(method="square-bicubic-imagenet", side=options.side, colour=True),
        labels=(FINDING,),
        suitability=Suitability(subject="a dermoscopic image of one lesion", minimum_side=112, maximum_aspect=2),
        training=recipe.record(splits.counts),
    )
    unsuitable = [file for _, file in images(options.unsuitable)] if options.unsuitable else []
    if options.unsuitable and not unsuitable:
        raise ModelError(f"{options.unsuitable} holds no image")
    lessons = BinaryTrainer(recipe, design, splits, load, augment)
    _start_at_the_prior(lessons)
    lessons.fit()
    return lessons.finish(_READ_SHARE, unsuitable[:: len(unsuitable) // MAX_FITTED + 1])


@torch.no_grad()
def _start_at_the_prior(lessons: BinaryTrainer) -> None:
    """Melanomas are rare, and a few hundred small steps would not move the last layer's bias that far."""
    *_, last = (layer for layer in lessons.served.modules() if isinstance(layer, nn.Linear))
    last.weight.zero_()
    last.bias.fill_(torch.tensor(truth(lessons.splits.train, [FINDING.name]).mean()).logit())
