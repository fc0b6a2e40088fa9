"""A colon network as a bundle holds it."""

from pathlib import Path

from pydantic import TypeAdapter

from models.bundle.manifest import Design
from models.nn.branch import Branch
from models.nn.vit import Sizes, Transformer
from models.tasks.binary.serving import ServedBinary
from models.tasks.colon.network import Cnn, CnnSizes

_SIZES = TypeAdapter[Sizes | CnnSizes](Sizes | CnnSizes)


def build(design: Design, backbone: Path) -> ServedBinary:
    """The network that the design describes, before its trained weights are loaded."""
    sizes = _SIZES.validate_python(design.architecture)
    network: Branch
    if isinstance(sizes, CnnSizes):
        network = Cnn(design.backbone.name, backbone, sizes)
    else:
        network = Transformer(design.backbone.name, backbone, 3, design.preprocessing.side, sizes, 1)
    return ServedBinary(network, design.suitability)
