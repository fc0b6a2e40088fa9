"""A capsule network as a bundle holds it."""

from pathlib import Path

from models.bundle.manifest import Design
from models.tasks.binary.serving import Served
from models.tasks.capsule.network import Architecture, RelationNetwork


def build(design: Design, backbone: Path) -> Served:
    sizes = Architecture.model_validate(design.architecture)
    return Served(RelationNetwork(design.backbone.name, backbone, design.preprocessing.side, sizes))
