"""Building the branches and running the two phases of stage 1: a coarse one on all films, then a sharp one."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from models.bundle import backbones
from models.bundle.manifest import Backbone
from models.data.examples import Example
from models.inference.runtime.devices import choose_device
from models.nn.resnet import ResidualSizes
from models.nn.vit import Sizes
from models.tasks.chest.labels import NODES
from models.tasks.chest.network import ChestArchitecture, ChestNetwork
from models.tasks.chest.options import ChestOptions
from models.training.chest.film_cache import FilmCache
from models.training.chest.stages.stage_one import StageOne
from models.training.loop import Fitter, Halving, Schedule
from models.training.recipe import Recipe

_COARSE_SIDE = 216
_SET_LATER = {"graph_epochs", "graph_rate", "corpus", "radiographs"}
"""The options that stage 1 does not use. Changing one of them keeps its checkpoints valid."""


def architecture(options: ChestOptions) -> ChestArchitecture:
    """Return the network's sizes for these options."""
    if options.network == "resnet50":
        return ChestArchitecture(
            detail=ResidualSizes(adapted_stages=2, rank=16 if options.adapters else None), shape=None
        )
    detail = Sizes(
        patch=options.detail_patch,
        adapted_blocks=12,
        rank=options.rank if options.adapters else None,
        queries=len(NODES) if options.pooling == "attention" else 0,
        drop_path=options.drop_path,
    )
    shape = Sizes(patch=options.shape_patch, adapted_blocks=4, rank=8 if options.adapters else None)
    return ChestArchitecture(detail=detail, shape=shape if options.network == "two_vits" else None)


def fit_branches(
    recipe: Recipe[ChestOptions], backbone: Backbone, cache: FilmCache, train: Sequence[Example], val: Sequence[Example]
) -> StageOne:
    """Build a network and train its branches. Return the stage, which holds the trained network."""
    options = recipe.options
    history = f"{backbone} {options.model_dump(exclude=_SET_LATER)}"
    torch.manual_seed(recipe.seed)
    network = ChestNetwork(backbone.name, backbones.verified(backbone), options.side, architecture(options), len(NODES))
    stage = StageOne(network.to(choose_device(recipe.device)), cache, options)
    with torch.no_grad():
        network.head.bias.copy_(stage.prior(train))
    fitter = Fitter(network, recipe.seed, recipe.checkpoint_dir, history)
    schedule_type = Schedule if options.annealed else Halving
    schedule = schedule_type(
        options.epochs, options.learning_rate, options.batch, options.annealed, options.averaged_epochs
    )
    coarse = replace(schedule, epochs=options.coarse_epochs, learning_rate=1.25 * options.learning_rate, averaged=0)
    coarse_side = max(_COARSE_SIDE // options.detail_patch, 1) * options.detail_patch
    stage.fit(fitter, "stage 1, coarse", coarse, train, val, coarse_side)
    sharp = list(filter(cache.is_sharp, train))
    if options.coarse_epochs and sharp:  # The coarse phase has learned from the small films.
        train = sharp
    stage.fit(fitter, "stage 1, sharp", schedule, train, val)
    return stage
