"""From the options to trained branches: a coarse phase on all films, and then one at full resolution."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from models.bundle import backbones
from models.bundle.manifest import Backbone
from models.data.examples import Example
from models.inference.runtime.networks import choose_device
from models.nn.resnet import ResidualSizes
from models.nn.vit import Sizes
from models.tasks.chest.labels import NODES
from models.tasks.chest.network import Architecture, ChestNetwork
from models.tasks.chest.options import Options
from models.training.chest.film_cache import FilmCache
from models.training.chest.stages.stage_one import StageOne
from models.training.loop import Fitter, Halving, Schedule
from models.training.recipe import Recipe

_COARSE_SIDE = 216
_SET_LATER = {"graph_epochs", "graph_rate", "corpus", "radiographs"}
"""Options that stage 1 does not use, so that changing one keeps its checkpoints."""


def architecture(options: Options) -> Architecture:
    if options.network == "resnet50":
        return Architecture(detail=ResidualSizes(adapted_stages=2, rank=16 if options.adapters else None), shape=None)
    detail = Sizes(
        patch=options.detail_patch,
        adapted_blocks=12,
        rank=options.rank if options.adapters else None,
        queries=len(NODES) if options.pooling == "attention" else 0,
        drop_path=options.drop_path,
    )
    shape = Sizes(patch=options.shape_patch, adapted_blocks=4, rank=8 if options.adapters else None)
    return Architecture(detail=detail, shape=shape if options.network == "two_vits" else None)


def fit_branches(
    recipe: Recipe[Options], backbone: Backbone, cache: FilmCache, train: Sequence[Example], val: Sequence[Example]
) -> StageOne:
    options = recipe.options
    history = f"{backbone} {options.model_dump(exclude=_SET_LATER)}"
    torch.manual_seed(recipe.seed)
    network = ChestNetwork(backbone.name, backbones.verified(backbone), options.side, architecture(options), len(NODES))
    stage = StageOne(network.to(choose_device(recipe.device)), cache, options)
    with torch.no_grad():
        network.head.bias.copy_(stage.prior(train))
    fitter = Fitter(network, recipe.seed, recipe.checkpoint_dir, history)
    schedule = (Schedule if options.annealed else Halving)(
        options.epochs, options.learning_rate, options.batch, options.annealed, options.averaged_epochs
    )
    coarse = replace(schedule, epochs=options.coarse_epochs, learning_rate=1.25 * options.learning_rate, averaged=0)
    coarse_side = max(_COARSE_SIDE // options.detail_patch, 1) * options.detail_patch
    stage.fit(fitter, "stage 1, coarse", coarse, train, val, coarse_side)
    sharp = list(filter(cache.is_sharp, train)) if options.coarse_epochs else []
    stage.fit(fitter, "stage 1, sharp", schedule, sharp or train, val)
    return stage
