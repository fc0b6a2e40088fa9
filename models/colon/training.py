"""`wetread train colon`: from labelled fields to a bundle."""

import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models import backbones
from models.bundles import Bundle
from models.colon.augmentation import augment
from models.colon.labels import FINDING
from models.colon.network import CnnSizes
from models.colon.options import Options
from models.colon.serving import build
from models.data.examples import Example, Loader, truth
from models.data.splits import Splits
from models.errors import ModelError
from models.fitting import Fitter, Schedule
from models.manifest import Concept, Design, Preprocessing, Scale, Suitability
from models.metrics import aucs
from models.packing import pack
from models.preprocessing import METHOD, Picture
from models.reader import as_batch, choose_device
from models.recipe import Recipe
from models.suitability import MAX_FITTED
from models.transformer import DINOV2, Sizes

log = logging.getLogger(__name__)


def train(recipe: Recipe[Options], examples: Sequence[Example], load: Loader) -> Bundle:
    splits, options = Splits.of(examples), recipe.options
    design, device = _design(recipe, splits), choose_device(recipe.device)
    side = design.preprocessing.side
    torch.manual_seed(recipe.seed)
    served = build(design, backbones.verified(design.backbone)).to(device)
    network = served.network

    def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        logits = network.logits(as_batch([augment(load(one.file), side, rng) for one in batch], side, device))
        # A crop may miss the lesion that its field is labelled for, so no target is certain.
        targets = 0.02 + 0.96 * torch.tensor(truth(batch, [FINDING.name])).to(logits)
        return functional.binary_cross_entropy_with_logits(logits, targets)

    def batches(part: Sequence[Example], change: Callable[[Picture], Picture] = np.asarray) -> Iterator[Tensor]:
        for start in range(0, len(part), options.batch):
            yield as_batch([change(load(one.file)) for one in part[start : start + options.batch]], side, device)

    def validate() -> float:
        logits = torch.cat([network.logits(batch) for batch in batches(splits.val)])
        return float(aucs(truth(splits.val, [FINDING.name]), logits.cpu().numpy())[0])

    schedule = Schedule(options.epochs, options.learning_rate, options.batch, options.annealed)
    fitter = Fitter(network, recipe.seed, recipe.checkpoint_dir, f"{design.backbone} {design.architecture}")
    fitter.fit("colon", schedule, splits.train, loss, validate)

    log.info("fitting the check of the pixels")
    rng = np.random.default_rng(recipe.seed)
    sample = splits.train[:: len(splits.train) // MAX_FITTED + 1]
    with torch.no_grad():
        varied = batches(sample, lambda picture: augment(picture, side, rng))
        served.distance.fit(torch.cat([network(batch)[1] for batch in varied]))
    return pack(served, design, splits, load, recipe.out, options.sensitivity)


def _design(recipe: Recipe[Options], splits: Splits) -> Design:
    options, vit = recipe.options, recipe.options.network == "vit"
    if options.field_microns is None:
        raise ModelError("say how wide an image is, in microns: --set field_microns=112 for NCT-CRC-HE")
    sizes = Sizes(patch=14, adapted_blocks=9, rank=8) if vit else CnnSizes(attention=options.attention)
    return Design(
        task="colon",
        tag=recipe.tag,
        title="Colon histology",
        site=Concept(code="71854001", meaning="Colon"),
        backbone=backbones.describe(DINOV2),
        architecture=sizes.model_dump(mode="json"),
        preprocessing=Preprocessing(method=METHOD, side=140 if vit else 64, colour=True),
        scale=Scale(field_microns=options.field_microns, assumed=options.scale_assumed),
        labels=(FINDING,),
        suitability=Suitability(subject="a field of H&E-stained colon mucosa", minimum_side=64, maximum_aspect=1.6),
        training=recipe.record(splits.counts),
    )
