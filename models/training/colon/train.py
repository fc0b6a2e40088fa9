"""`wetread train colon`: from labelled fields to a bundle."""

from collections.abc import Sequence

from models.bundle import backbones
from models.bundle.folders import Bundle
from models.bundle.manifest import Concept, Design, Preprocessing, Scale, Suitability
from models.data.examples import Example, Loader
from models.data.splits import Splits
from models.errors import ModelError
from models.nn.vit import DINOV2, Sizes
from models.tasks.colon.augmentation import augment
from models.tasks.colon.labels import FINDING
from models.tasks.colon.network import CnnSizes
from models.tasks.colon.options import Options
from models.training.binary import BinaryTrainer
from models.training.recipe import Recipe


def train(recipe: Recipe[Options], examples: Sequence[Example], load: Loader) -> Bundle:
    splits = Splits.of(examples)
    lessons = BinaryTrainer(recipe, _design(recipe, splits), splits, load, augment)
    lessons.fit()
    return lessons.finish()


def _design(recipe: Recipe[Options], splits: Splits) -> Design:
    options, vit = recipe.options, recipe.options.network == "vit"
    if options.field_microns is None:
        raise ModelError("say how wide an image is, in microns: --set field_microns=112 for NCT-CRC-HE")
    sizes = (
        Sizes(patch=14, adapted_blocks=options.adapted_blocks, rank=8) if vit else CnnSizes(attention=options.attention)
    )
    return Design(
        task="colon",
        tag=recipe.tag,
        title="Colon histology",
        site=Concept(code="71854001", meaning="Colon"),
        backbone=backbones.describe(DINOV2),
        architecture=sizes.model_dump(mode="json"),
        preprocessing=Preprocessing(method="square-bicubic-standardised", side=options.side, colour=True),
        scale=Scale(field_microns=options.field_microns, assumed=options.scale_assumed),
        labels=(FINDING,),
        suitability=Suitability(subject="a field of H&E-stained colon mucosa", minimum_side=64, maximum_aspect=1.6),
        training=recipe.record(splits.counts),
    )
