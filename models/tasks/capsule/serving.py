"""A capsule network as a bundle holds it."""

from pathlib import Path

from models.bundle.manifest import Design
from models.tasks.binary.serving import ServedBinary
from models.tasks.capsule.network import CapsuleArchitecture, RelationNetwork


def build(design: Design, backbone: Path) -> ServedBinary:
    """The network that the design describes, before its trained weights are loaded."""
    sizes = CapsuleArchitecture.model_validate(design.architecture)
    network = RelationNetwork(design.backbone.name, backbone, design.preprocessing.side, sizes)
    return ServedBinary(network, design.suitability)
