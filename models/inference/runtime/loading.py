"""Loading a bundle of any kind."""

from pathlib import Path

import torch

from models.bundle import registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Manifest
from models.inference.classifier import Classifier
from models.inference.runtime.drafter import Drafter

Loaded = Classifier | Drafter


def load(bundle: Bundle, backbone: Path, device: torch.device, precision: str = "float32") -> Loaded:
    """Load a bundle onto a device, as a classifier or as the drafter of its task."""
    if isinstance(bundle.manifest, Manifest):
        return Classifier(bundle, backbone, device, precision)
    drafter: type[Drafter] = registry.task(bundle.manifest.task).module("drafter").DRAFTER
    return drafter(bundle, backbone, device, precision)
