"""`wetread train chest`: both stages, from labelled films to a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch

from models import backbones
from models.bundles import Bundle
from models.chest.labels import FINDINGS, NODES
from models.chest.network import Architecture, ChestNetwork
from models.chest.options import Options
from models.chest.serving import Served
from models.chest.stage_one import BATCH, COARSE, StageOne
from models.chest.stage_two import fit_graph
from models.data.examples import Example, Loader, truth
from models.data.splits import Splits, require_both_classes
from models.fitting import Fitter, Schedule
from models.manifest import Concept, Design, Label, Preprocessing, Suitability
from models.packing import pack
from models.preprocessing import METHOD
from models.reader import choose_device
from models.recipe import Recipe
from models.transformer import DINOV2

log = logging.getLogger(__name__)

SIDE = 384
_NOT_FRONTAL = ("LL", "RL", "LAT", "LATERAL", "RLD", "LLD", "RLO", "LLO", "RAO", "LAO", "RPO", "LPO")


def train(recipe: Recipe[Options], examples: Sequence[Example], load: Loader) -> Bundle:
    everything, options = Splits.of(examples), recipe.options
    log.info("checking %d images", len(examples))
    sharp = _sharp(everything, {example for example in examples if min(load(example.file).shape) >= SIDE})
    corpus = options.corpus.read_text(encoding="utf-8-sig", errors="replace") if options.corpus else None

    torch.manual_seed(recipe.seed)
    device, sizes, weights = choose_device(recipe.device), Architecture(), backbones.download(DINOV2)
    network = ChestNetwork(DINOV2, weights, SIDE, sizes, len(NODES)).to(device)
    all_truth = truth(everything.train, NODES)
    with torch.no_grad():
        network.head.bias.copy_(torch.logit(torch.tensor(all_truth).float().mean(dim=0), eps=1e-3))
    fitter = Fitter(network, recipe.seed, recipe.checkpoint_dir, f"{DINOV2} {SIDE} {sizes.model_dump_json()}")
    stage = StageOne(network, load, SIDE, device)
    stage.fit(fitter, Schedule(options.coarse_epochs, 1.5e-4, BATCH), everything.train, sharp.val, detail_side=216)
    stage.fit(fitter, Schedule(options.epochs, 1.2e-4, BATCH), sharp.train, sharp.val)

    log.info("stage 2: features of %d films", len(sharp.train) + len(sharp.val))
    features, layouts = stage.features(sharp.train, lower_some=True)
    fit_graph(network, features, stage.features(sharp.val)[0], all_truth, corpus, recipe.seed)
    served = Served(network).to(device)
    served.distance.fit(layouts)

    design = Design(
        task="chest",
        tag=recipe.tag,
        title="Chest X-ray findings",
        site=Concept(code="51185008", meaning="Chest"),
        backbone=backbones.describe(DINOV2),
        architecture=sizes.model_dump(),
        preprocessing=Preprocessing(method=METHOD, side=SIDE, colour=False),
        labels=tuple(Label(name=name, code=code, meaning=meaning) for name, (code, meaning) in FINDINGS.items()),
        suitability=Suitability(
            subject="a frontal chest film",
            excluded_views=_NOT_FRONTAL,
            minimum_age=18,
            minimum_side=COARSE,
            maximum_aspect=1.6,
        ),
        training=recipe.record(everything.counts),
    )
    return pack(served, design, sharp, load, recipe.out, sensitivity=None)


def _sharp(splits: Splits, sharp: set[Example]) -> Splits:
    """Sites send sharp films, so where there are any, they end the training, set the thresholds and are quoted."""
    if not sharp:
        return splits
    train, val = ([example for example in part if example in sharp] for part in (splits.train, splits.val))
    require_both_classes(train, f"sharp ({SIDE} pixels or more) train")
    require_both_classes(val, f"sharp ({SIDE} pixels or more) val")
    return replace(splits, train=train, val=val, tests=sorted(splits.tests, key=sharp.isdisjoint))
