"""`wetread train chest`: both stages, from labelled films to a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch

from models import backbones
from models.bundles import Bundle
from models.chest.check_fitting import fit_check
from models.chest.labels import FINDINGS, NODES
from models.chest.network import Architecture
from models.chest.options import Options
from models.chest.serving import Served, build
from models.chest.stage_one import COARSE, StageOne
from models.chest.stage_two import fit_graph
from models.data.examples import Example, Loader, truth
from models.data.splits import Splits, require_both_classes
from models.fitting import Fitter, Halving, Schedule
from models.manifest import Concept, Design, Label, Preprocessing, Suitability
from models.networks import choose_device
from models.packing import Limit, pack
from models.recipe import Recipe
from models.residual import ResidualSizes, resnet_name
from models.transformer import DINOV2, Sizes

log = logging.getLogger(__name__)

SHARP = 384
_COARSE_SIDE = 216
_READ_SHARE = 0.98
"""Lower than for other tasks, since collections of frontals hold some laterals and infants."""
_NOT_FRONTAL = ("LL", "RL", "LAT", "LATERAL", "RLD", "LLD", "RLO", "LLO", "RAO", "LAO", "RPO", "LPO")


def train(recipe: Recipe[Options], examples: Sequence[Example], load: Loader) -> Bundle:
    everything = Splits.of(examples)
    log.info("checking %d images", len(examples))
    sharp = _sharp(everything, {example for example in examples if min(load(example.file).shape) >= SHARP})
    design = _design(recipe, everything)
    torch.manual_seed(recipe.seed)
    served = build(design, backbones.verified(design.backbone)).to(choose_device(recipe.device))
    _fit(served, recipe, design, everything, sharp, load)
    log.info("fitting the check of the pixels")
    fit_check(served, everything.train, load, design.preprocessing, recipe.seed)
    others = sorted(set(everything.val) - set(sharp.val), key=lambda example: (example.source, example.image))
    return pack(served, design, sharp, load, recipe.out, None, Limit(_READ_SHARE, others))


def _fit(served: Served, recipe: Recipe[Options], design: Design, all_: Splits, sharp: Splits, load: Loader) -> None:
    network, options, all_truth = served.network, recipe.options, truth(all_.train, NODES)
    corpus = options.corpus.read_text(encoding="utf-8-sig", errors="replace") if options.corpus else None
    with torch.no_grad():
        network.head.bias.copy_(torch.logit(torch.tensor(all_truth).float().mean(dim=0), eps=1e-3))
    history = f"{design.backbone} {design.preprocessing} {design.architecture}"
    fitter = Fitter(network, recipe.seed, recipe.checkpoint_dir, history)
    stage = StageOne(network, load, design.preprocessing, network.head.bias.device)
    schedule = (Schedule if options.annealed else Halving)(
        options.epochs, options.learning_rate, options.batch, options.annealed
    )
    coarse = replace(schedule, epochs=options.coarse_epochs, learning_rate=1.25 * options.learning_rate)
    coarse_side = max(_COARSE_SIDE // options.detail_patch, 1) * options.detail_patch
    stage.fit(fitter, coarse, all_.train, sharp.val, coarse_side)
    stage.fit(fitter, schedule, sharp.train, sharp.val)
    if options.graph_epochs:
        log.info("stage 2: features of %d films", len(sharp.train) + len(sharp.val))
        train, val = stage.features(sharp.train, lower_some=True), stage.features(sharp.val)
        fit_graph(
            network, train, val, all_truth, corpus, Halving(options.graph_epochs, options.graph_rate, 64), recipe.seed
        )


def architecture(options: Options) -> Architecture:
    def vit(patch: int, blocks: int, rank: int) -> Sizes:
        return Sizes(patch=patch, adapted_blocks=blocks, rank=rank if options.adapters else None)

    if options.network == "resnet50":
        return Architecture(detail=ResidualSizes(adapted_stages=2, rank=16 if options.adapters else None), shape=None)
    shape = vit(options.shape_patch, 4, 8) if options.network == "two_vits" else None
    return Architecture(detail=vit(options.detail_patch, 9, 16), shape=shape)


def _design(recipe: Recipe[Options], splits: Splits) -> Design:
    options = recipe.options
    return Design(
        task="chest",
        tag=recipe.tag,
        title="Chest X-ray findings",
        site=Concept(code="51185008", meaning="Chest"),
        backbone=backbones.describe(resnet_name(options.network) if options.network == "resnet50" else DINOV2),
        architecture=architecture(options).model_dump(),
        preprocessing=Preprocessing(method="square-bicubic-standardised", side=options.side, colour=False),
        labels=tuple(Label(name=name, code=code, meaning=meaning) for name, (code, meaning) in FINDINGS.items()),
        suitability=Suitability(
            subject="a frontal chest film",
            excluded_views=_NOT_FRONTAL,
            minimum_age=18,
            minimum_side=COARSE,
            maximum_aspect=1.6,
        ),
        training=recipe.record(splits.counts),
    )


def _sharp(splits: Splits, sharp: set[Example]) -> Splits:
    """Sites send sharp films, so where there are any, they end the training, set the thresholds and are quoted."""
    if not sharp:
        return splits
    train, val = ([example for example in part if example in sharp] for part in (splits.train, splits.val))
    require_both_classes(train, f"sharp ({SHARP} pixels or more) train")
    require_both_classes(val, f"sharp ({SHARP} pixels or more) val")
    return replace(splits, train=train, val=val, tests=sorted(splits.tests, key=sharp.isdisjoint))
