"""`wetread train colon`: from labelled fields to a bundle."""

from collections.abc import Sequence

from models.bundle import backbones, registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Concept, ConnectedArea, Design, Preprocessing, Scale, Suitability
from models.data.examples import Example, Loader
from models.data.splits import Splits
from models.errors import ModelError
from models.nn.vit import DINOV2, Sizes
from models.tasks.colon.augmentation import augment
from models.tasks.colon.labels import FINDING
from models.tasks.colon.network import CnnSizes
from models.tasks.colon.options import ColonOptions
from models.training.binary.trainer import BinaryTrainer
from models.training.colon.fields import FieldMaker
from models.training.recipe import Recipe

_FINDING_SHARE = 0.4
"""The share of the training fields that has the finding."""


def train(recipe: Recipe[ColonOptions], examples: Sequence[Example], load: Loader) -> Bundle:
    """Train on the examples, and write the bundle."""
    splits, options = Splits.of(examples), recipe.options
    if options.field_microns is None:
        raise ModelError("say how wide an image is, in microns: --set field_microns=112 for NCT-CRC-HE")
    others = _source_microns(splits, options.source_microns)
    scale = Scale(field_microns=options.field_microns, assumed=options.scale_assumed, source_microns=others)
    widths = dict.fromkeys(splits.counts, scale.field_microns) | others
    fields = FieldMaker(splits.train, load, widths, scale.field_microns, options.side)
    trainer = BinaryTrainer(recipe, _design(recipe, splits, scale), splits, load, augment, fields.field)
    trainer.fit(trainer.balanced_loss(_FINDING_SHARE))
    return trainer.finish()


def _source_microns(splits: Splits, option: str | None) -> dict[str, float]:
    """The width of the images of each source that the option names, in microns."""
    widths = {}
    for item in option.split(",") if option else ():
        source, microns = (part.strip() for part in item.split("="))
        if source not in splits.counts:
            raise ModelError(f"source_microns names {source!r}, and the sources are: {', '.join(splits.counts)}")
        widths[source] = float(microns)
    return widths


def _design(recipe: Recipe[ColonOptions], splits: Splits, scale: Scale) -> Design:
    options = recipe.options
    sizes: Sizes | CnnSizes = CnnSizes(attention=options.attention)
    if options.network == "vit":
        sizes = Sizes(patch=14, adapted_blocks=options.adapted_blocks, rank=8)
    colour = registry.task("colon").colour
    return Design(
        task="colon",
        tag=recipe.tag,
        title="Colon histology",
        site=Concept(code="71854001", meaning="Colon"),
        backbone=backbones.describe(recipe.backbone or DINOV2),
        architecture=sizes.model_dump(mode="json"),
        preprocessing=Preprocessing(method="square-bicubic-standardised", side=options.side, colour=colour),
        reads="tiles",
        scale=scale,
        study_rule=ConnectedArea(extent=3),
        labels=(FINDING,),
        suitability=Suitability(subject="a field of H&E-stained colon", minimum_side=64, maximum_aspect=1.6),
        training=recipe.record(splits.counts),
    )
