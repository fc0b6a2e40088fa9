"""A skin network as a bundle holds it."""

from pathlib import Path

from pydantic import TypeAdapter

from models.bundle.manifest import Design
from models.nn.branch import Branch
from models.nn.resnet import Residual, ResidualSizes
from models.nn.vit import Sizes, Transformer
from models.tasks.binary.serving import ServedBinary

_SIZES = TypeAdapter[Sizes | ResidualSizes](Sizes | ResidualSizes)


def build(design: Design, backbone: Path) -> ServedBinary:
    """The network that the design describes, before its trained weights are loaded."""
    sizes = _SIZES.validate_python(design.architecture)
    network: Branch
    if isinstance(sizes, ResidualSizes):
        network = Residual(design.backbone.name, backbone, 3, sizes, 1)
    else:
        network = Transformer(design.backbone.name, backbone, 3, design.preprocessing.side, sizes, 1)
    return ServedBinary(network, design.suitability, taught_distance=not design.suitability.unsuitable)
