"""A skin network as a bundle holds it."""

from pathlib import Path

from pydantic import TypeAdapter

from models.bundle.manifest import Design
from models.nn.resnet import Residual, ResidualSizes
from models.nn.vit import Sizes, Transformer
from models.tasks.binary.serving import Served

_SIZES = TypeAdapter[Sizes | ResidualSizes](Sizes | ResidualSizes)


def build(design: Design, backbone: Path) -> Served:
    sizes = _SIZES.validate_python(design.architecture)
    if isinstance(sizes, ResidualSizes):
        return Served(Residual(design.backbone.name, backbone, 3, sizes, 1), taught=True)
    return Served(Transformer(design.backbone.name, backbone, 3, design.preprocessing.side, sizes, 1), taught=True)
