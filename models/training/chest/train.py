"""`wetread train chest`: from labelled films to a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from models.bundle import backbones
from models.bundle.folders import Bundle
from models.bundle.manifest import Aims, Concept, Design, Label, Preprocessing, Suitability
from models.data.examples import Example, Loader, truth
from models.data.splits import Splits, require_both_classes
from models.nn.resnet import resnet_name
from models.nn.vit import DINOV2
from models.tasks.chest.labels import FINDINGS, NODES
from models.tasks.chest.options import ChestOptions
from models.tasks.chest.serving import ServedChest
from models.training.chest.film_cache import Film, FilmCache
from models.training.chest.radiographs import KINDS, SUITABLE, read_radiographs
from models.training.chest.stages.branches import architecture, fit_branches
from models.training.chest.stages.stage_one import StageOne
from models.training.chest.stages.stage_two import fit_graph
from models.training.chest.suitability_head import fit_check, taught_kinds
from models.training.export import Limit, pack
from models.training.loop import Halving
from models.training.recipe import Recipe

log = logging.getLogger(__name__)

_GRAPH_FILMS = 10_000
"""The most films that train stage 2, which holds their features in memory."""
_READ_SHARE, _READ_SHARE_UNTAUGHT = 0.995, 0.98
"""The share of the validation films that the distance's limit must accept.

The second, stricter value is used if the suitability head had no other radiographs to learn from.
"""
_NOT_FRONTAL = ("LL", "RL", "LAT", "LATERAL", "RLD", "LLD", "RLO", "LLO", "RAO", "LAO", "RPO", "LPO", "OBLIQUE")


def train(recipe: Recipe[ChestOptions], examples: Sequence[Example], load: Loader) -> Bundle:
    """Train the branches, the label graph and the suitability check, and write the bundle."""
    everything, options = Splits.of(examples), recipe.options
    radiographs = read_radiographs(options.radiographs) if options.radiographs else []
    design = _design(recipe, everything, taught_kinds(radiographs))
    film_of = partial(Film.of, load=load, how=design.preprocessing)
    cache = FilmCache(recipe.checkpoint_dir, [*everything.train, *everything.val], options.side, film_of)
    sharp = _sharp(everything, cache)
    stage = fit_branches(recipe, design.backbone, cache, everything.train, sharp.val)
    if options.graph_epochs:
        _fit_graph(stage, recipe, everything, sharp)
    served = ServedChest(stage.network, len(design.suitability.unsuitable)).to(stage.device)
    log.info("fitting the suitability check")
    fit_check(served, everything.train, radiographs, load, design.preprocessing, recipe.seed)
    others = sorted(set(everything.val) - set(sharp.val), key=lambda example: (example.source, example.image))
    others += [example for example in radiographs if example.split == "val" and SUITABLE in example.labels]
    limit = Limit(_READ_SHARE if radiographs else _READ_SHARE_UNTAUGHT, others)
    return pack(served, design, sharp, load, recipe.out, Aims(), limit)


def _fit_graph(stage: StageOne, recipe: Recipe[ChestOptions], everything: Splits, sharp: Splits) -> None:
    options = recipe.options
    corpus = options.corpus.read_text(encoding="utf-8-sig", errors="replace") if options.corpus else None
    taught = sharp.train[:: len(sharp.train) // _GRAPH_FILMS + 1]
    log.info("stage 2: features of %d films", len(taught) + len(sharp.val))
    schedule, all_truth = Halving(options.graph_epochs, options.graph_rate, 64), truth(everything.train, NODES)
    fit_graph(
        stage.network, stage.features(taught), stage.features(sharp.val), all_truth, corpus, schedule, recipe.seed
    )


def _design(recipe: Recipe[ChestOptions], splits: Splits, kinds: Sequence[str]) -> Design:
    """Return the part of the manifest that is known before training."""
    options = recipe.options
    backbone = resnet_name(options.network) if options.network == "resnet50" else recipe.backbone or DINOV2
    return Design(
        task="chest",
        tag=recipe.tag,
        title="Chest X-ray findings",
        site=Concept(code="51185008", meaning="Chest"),
        backbone=backbones.describe(backbone),
        architecture=architecture(options).model_dump(),
        preprocessing=Preprocessing(method="upright-trimmed-standardised", side=options.side, colour=False),
        labels=tuple(Label(name=name, code=code, meaning=meaning) for name, (code, meaning) in FINDINGS.items()),
        suitability=Suitability(
            subject="a frontal chest film",
            excluded_views=_NOT_FRONTAL,
            minimum_age=18,
            minimum_side=128,
            maximum_aspect=1.8,
            unsuitable=tuple(KINDS[kind] for kind in kinds),
        ),
        training=recipe.record(splits.counts),
    )


def _sharp(splits: Splits, cache: FilmCache) -> Splits:
    """Return the splits with only the sharp films, or unchanged if no film is sharp.

    Sites send sharp films. So those train the label graph and set the thresholds, and their test figures come first,
    which makes them the ones that results quote.
    """
    train = list(filter(cache.is_sharp, splits.train))
    val = list(filter(cache.is_sharp, splits.val))
    if not (train or val):
        return splits
    require_both_classes(train, "sharp train")
    require_both_classes(val, "sharp val")
    sources = {example.source for example in val}
    return replace(
        splits, train=train, val=val, tests=sorted(splits.tests, key=lambda test: test[0].source not in sources)
    )
