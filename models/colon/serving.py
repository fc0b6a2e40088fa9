"""A colon network as a bundle holds it."""

from pathlib import Path

from pydantic import TypeAdapter

from models.colon.network import Cnn, CnnSizes
from models.manifest import Design
from models.one_finding.served import Served
from models.transformer import Sizes, Transformer

_SIZES = TypeAdapter[Sizes | CnnSizes](Sizes | CnnSizes)


def build(design: Design, backbone: Path) -> Served:
    sizes = _SIZES.validate_python(design.architecture)
    if isinstance(sizes, CnnSizes):
        return Served(Cnn(design.backbone.name, backbone, sizes))
    return Served(Transformer(design.backbone.name, backbone, 3, design.preprocessing.side, sizes, 1))
