"""`wetread train colon`: from labelled fields to a bundle."""

import logging
from collections.abc import Callable, Sequence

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

    def run(pictures: Sequence[Picture]) -> tuple[Tensor, Tensor]:
        return served.network.forward(as_batch(pictures, side, device))

    def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        logits, _ = run([augment(load(one.file), side, rng) for one in batch])
        # A crop may miss the lesion that its field is labelled for, so no target is certain.
        targets = 0.02 + 0.96 * torch.tensor(truth(batch, [FINDING.name])).to(logits)
        return functional.binary_cross_entropy_with_logits(logits, targets)

    @torch.no_grad()
    def outputs(part: Sequence[Example], change: Callable[[Picture], Picture] = np.asarray) -> list[Tensor]:
        batches = (part[start : start + options.batch] for start in range(0, len(part), options.batch))
        results = [run([change(load(one.file)) for one in batch]) for batch in batches]
        return [torch.cat(column) for column in zip(*results, strict=True)]

    def validate() -> float:
        return float(aucs(truth(splits.val, [FINDING.name]), outputs(splits.val)[0].cpu().numpy())[0])

    schedule = Schedule(options.epochs, options.learning_rate, options.batch, options.annealed)
    fitter = Fitter(served.network, recipe.seed, recipe.checkpoint_dir, f"{design.backbone} {design.architecture}")
    fitter.fit("colon", schedule, splits.train, loss, validate)

    log.info("fitting the check of the pixels")
    rng = np.random.default_rng(recipe.seed)
    sample = splits.train[:: len(splits.train) // MAX_FITTED + 1]
    served.distance.fit(outputs(sample, lambda picture: augment(picture, side, rng))[1])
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
        backbone=backbones.describe(DINOV2) if vit else None,
        architecture=sizes.model_dump(mode="json"),
        preprocessing=Preprocessing(method=METHOD, side=140 if vit else 64, colour=True),
        scale=Scale(field_microns=options.field_microns, assumed=options.scale_assumed),
        labels=(FINDING,),
        suitability=Suitability(subject="a field of H&E-stained colon mucosa", minimum_side=64, maximum_aspect=1.6),
        training=recipe.record(splits.counts),
    )
