"""A colon network as a bundle holds it."""

from pathlib import Path

from pydantic import TypeAdapter

from models.bundle.manifest import Design
from models.nn.vit import Sizes, Transformer
from models.tasks.binary.serving import Served
from models.tasks.colon.network import Cnn, CnnSizes

_SIZES = TypeAdapter[Sizes | CnnSizes](Sizes | CnnSizes)


def build(design: Design, backbone: Path) -> Served:
    sizes = _SIZES.validate_python(design.architecture)
    if isinstance(sizes, CnnSizes):
        return Served(Cnn(design.backbone.name, backbone, sizes))
    return Served(Transformer(design.backbone.name, backbone, 3, design.preprocessing.side, sizes, 1))
