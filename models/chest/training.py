"""`wetread train chest`: both stages, from labelled films to a bundle."""

import logging
from collections.abc import Sequence

import torch

from models import backbones
from models.bundles import Bundle
from models.chest.architecture import Architecture
from models.chest.features import Features
from models.chest.labels import FINDINGS, NODES
from models.chest.network import ChestNetwork
from models.chest.serving import Served
from models.chest.stage_one import COARSE, Phase, Trainer
from models.chest.stage_two import fit_graph
from models.datasets import Example, Loader, read_examples, truth
from models.digests import file_sha256
from models.errors import ModelError
from models.evaluation import by_source
from models.manifest import Backbone, Concept, Label, Preprocessing, Suitability, Training
from models.packing import pack
from models.preprocessing import METHOD
from models.reader import choose_device
from models.recipe import Recipe

log = logging.getLogger(__name__)

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
SIDE = 384
_NOT_FRONTAL = ("LL", "RL", "LAT", "LATERAL", "RLD", "LLD", "RLO", "LLO", "RAO", "LAO", "RPO", "LPO")


def train(recipe: Recipe, load: Loader) -> Bundle:
    examples = read_examples(recipe.sources, NODES)
    log.info("checking %d images", len(examples))
    sharp = [example for example in examples if min(load(example.file).shape) >= SIDE] or examples
    everything, train_sharp, val = _split(examples, "train"), _split(sharp, "train"), _split(sharp, "val")
    sharp_sources = {example.source for example in sharp}
    tests = sorted(by_source(examples, "test"), key=lambda test: test[0].source not in sharp_sources)
    for part in (train_sharp, val, *tests):
        actual = truth(part, list(FINDINGS))
        if not (actual.any(axis=0) & ~actual.all(axis=0)).any():
            raise ModelError(f"the {part[0].split} split of {part[0].source} needs images with and without a finding")

    torch.manual_seed(recipe.seed)
    device, sizes, weights = choose_device(recipe.device), Architecture(), backbones.download(BACKBONE)
    network = ChestNetwork(BACKBONE, weights, SIDE, sizes, len(NODES)).to(device)
    all_truth = truth(everything, NODES)
    with torch.no_grad():
        network.head.bias.copy_(torch.logit(torch.tensor(all_truth).float().mean(dim=0), eps=1e-3))
    trainer = Trainer(network, load, SIDE, device, recipe.seed, recipe.checkpoint_dir)
    history = f"{BACKBONE} {SIDE} {sizes.model_dump_json()}"
    history = trainer.fit(Phase(recipe.coarse_epochs, 1.5e-4, detail_side=216), everything, val, history)
    trainer.fit(Phase(recipe.epochs, 1.2e-4), train_sharp, val, history)

    log.info("stage 2: features of %d films", len(train_sharp) + len(val))
    branches, layouts = trainer.features(train_sharp, lower_some=True)
    val_features = Features(trainer.features(val)[0], truth(val, NODES))
    fit_graph(
        network, Features(branches, truth(train_sharp, NODES)), val_features, all_truth, recipe.corpus, recipe.seed
    )
    served = Served(network).to(device)
    served.distance.fit(layouts)

    fields = {
        "format": 1,
        "task": "chest",
        "tag": recipe.tag,
        "title": "Chest X-ray findings",
        "site": Concept(code="51185008", meaning="Chest"),
        "backbone": Backbone(name=BACKBONE, sha256=file_sha256(weights)),
        "architecture": sizes.model_dump(),
        "preprocessing": Preprocessing(method=METHOD, side=SIDE),
        "labels": tuple(
            Label(name=name, code=code, meaning=meaning, threshold=None) for name, (code, meaning) in FINDINGS.items()
        ),
        "suitability": Suitability(
            subject="a frontal chest film",
            excluded_views=_NOT_FRONTAL,
            minimum_age=18,
            minimum_side=COARSE,
            maximum_aspect=1.6,
            maximum_distance=0,
        ),
        "training": Training(
            data={part[0].source: len(part) for part in by_source(examples, "train")},
            credit=recipe.credit,
            recipe={"coarse_epochs": recipe.coarse_epochs, "epochs": recipe.epochs, "seed": recipe.seed},
        ),
    }
    return pack(served, fields, weights, val, tests, load, recipe.out)


def _split(examples: Sequence[Example], split: str) -> list[Example]:
    if not (chosen := [example for example in examples if example.split == split]):
        raise ModelError(f"the {split} split is empty (where any image is {SIDE} pixels across, it needs such images)")
    return chosen
