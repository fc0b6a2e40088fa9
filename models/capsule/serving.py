"""A capsule network as a bundle holds it."""

from pathlib import Path

from models.capsule.network import Architecture, RelationNetwork
from models.manifest import Design
from models.one_finding.served import Served


def build(design: Design, backbone: Path) -> Served:
    sizes = Architecture.model_validate(design.architecture)
    return Served(RelationNetwork(design.backbone.name, backbone, design.preprocessing.side, sizes))
