"""Any bundle, loaded as what it is."""

from pathlib import Path

import torch

from models.bundles import Bundle
from models.manifest import Manifest
from models.reader import Reader
from models.report.drafter import Drafter

Loaded = Reader | Drafter


def load(bundle: Bundle, backbone: Path, device: torch.device) -> Loaded:
    return (Reader if isinstance(bundle.manifest, Manifest) else Drafter)(bundle, backbone, device)
